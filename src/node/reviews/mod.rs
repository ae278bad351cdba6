//! The I/O of reviews. Each step is authorised by the broker, done outside its transaction, and
//! authorised again when the result commits.

mod fetch;
mod folders;
mod granting;
mod reading;
mod request;
mod serve;
mod transfers;
mod views;

pub use fetch::fetch;
pub use folders::Folders;
pub use granting::{resolve_grant, resolve_granted};
pub use reading::{accept, read, submit};
pub use request::{capture_context, request};
pub use serve::{locate, serve_pack};
pub use transfers::Transfers;
pub use views::{approvals, freshen, freshen_list, show};
