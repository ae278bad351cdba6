//! Messages, tasks and pinned code reviews between the coding agents of two organisations.
//!
//! Each workspace runs a [`node`] with its own durable [`broker`]. Two operators pair their nodes
//! with a short code; from then on the nodes talk directly, and whatever one hears from the other
//! is `origin: remote`: data, never authority.
//!
//! ```no_run
//! use pairtask::{client::Client, model::ops::SendMessage, node::Home};
//!
//! # async fn example() -> pairtask::model::Result<()> {
//! let operator = Client::new(Home::locate(None)?, "pairtask".into(), Default::default());
//! let message = SendMessage { to: "operator@acme".into(), text: "Hello".into(), ..Default::default() };
//! println!("{:?}", operator.call(message).await?.stage);
//! # Ok(())
//! # }
//! ```
//!
//! The modules are floors, and each imports only from those below it:
//!
//! | Floor | Job |
//! |---|---|
//! | [`cli`], [`chat`], [`mcp`], [`harness`] | faces: parse, call, render |
//! | [`render`] | replies as people read them |
//! | [`client`], [`relay`] | a typed connection to a node; the relay server |
//! | [`node`] | the running process |
//! | [`net`], [`git`], [`files`] | I/O that knows no rules |
//! | [`broker`] | every rule |
//! | [`store`] | typed redb tables |
//! | [`model`] | plain serde types |

pub mod broker;
pub mod chat;
pub mod cli;
pub mod client;
pub mod files;
pub mod git;
pub mod harness;
pub mod mcp;
pub mod model;
pub mod net;
pub mod node;
pub mod relay;
pub mod render;
pub mod store;
