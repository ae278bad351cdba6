//! The I/O of reviews. Each step is authorised by the broker, done outside its transaction, and
//! authorised again when the result commits.

mod fetch;
mod granting;
mod reading;
mod request;
mod serve;
mod views;

pub use fetch::fetch;
pub use granting::{resolve_grant, resolve_granted};
pub use reading::{accept, read, submit};
pub use request::{await_offer, capture, capture_context, request};
pub use serve::{locate, pack, serve_pack};
pub use views::{approvals, freshen, freshen_list, show};
