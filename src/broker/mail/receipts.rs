//! The receipts that wait for a sender: one for each message, with its latest stage.
//!
//! Each sender's are a chain, newest first, in one table by message. A table by sender would cost a
//! commit a page for each of them.

use super::inbox::{mailbox, update_mailbox};
use crate::{
    broker::Cx,
    model::{MessageId, Name, Place, Result, frame::Receipt, page::Space, review::ReviewState},
    store::{records::Message, tables::RECEIPTS},
};

/// Space for receipts on even a full page, so that steady mail does not starve them.
const MIN_RECEIPT_BYTES: usize = 900;

/// Replaces the receipt that waits for the message's sender. The operator collects none.
pub fn leave(cx: &mut Cx, message: &Message, state: Option<ReviewState>) -> Result<()> {
    let Message { id: message_id @ MessageId::Sent(_), ref from, stage, .. } = *message else {
        return Ok(());
    };
    if from.place != Place::Here || from.name.is_operator() {
        return Ok(());
    }
    put(cx, &from.name, Receipt { message_id, stage, state })
}

/// The newest that fit `bytes`, in the order in which they were first left.
pub fn take(cx: &mut Cx, owner: &Name, bytes: usize) -> Result<Vec<Receipt>> {
    let (mut space, mut taken) = (Space::new(bytes.max(MIN_RECEIPT_BYTES)), Vec::new());
    let mut newest = mailbox(cx, owner)?.receipt;
    while let Some(id) = newest {
        let (receipt, before) = cx.expect(RECEIPTS, &id)?;
        if !space.take(&receipt) {
            break;
        }
        cx.delete(RECEIPTS, &id);
        taken.push(receipt);
        newest = before;
    }
    if !taken.is_empty() {
        update_mailbox(cx, owner, |mailbox| mailbox.receipt = newest)?;
    }
    taken.reverse();
    Ok(taken)
}

pub fn put(cx: &mut Cx, owner: &Name, receipt: Receipt) -> Result<()> {
    let id = receipt.message_id.id();
    let before = match cx.get(RECEIPTS, &id)? {
        Some((_, before)) => before,
        None => update_mailbox(cx, owner, |mailbox| mailbox.receipt.replace(id))?,
    };
    cx.put(RECEIPTS, &id, &(receipt, before))
}
