//! Reading a pop's reply, in which each message's receipt is spread over header and record.

use std::time::Duration;

use rocketmq_common::{Receipt, Record, Records, Timestamp, name, property};
use rocketmq_remoting::Frame;
use rocketmq_remoting::header::PopReply;

use crate::{Error, Result};

/// One message of a pop's reply.
#[derive(Clone, Debug)]
pub struct Lease<'a> {
    /// The message.
    pub record: Record<'a>,
    /// What an ack must quote.
    pub receipt: Receipt,
    /// How often the message was delivered before.
    pub retries: u32,
}

/// The messages in `broker`'s successful reply to a pop of `topic`, or of lite topics under it.
pub fn leases<'a>(
    reply: &'a Frame,
    topic: &str,
    broker: &str,
    is_lite: bool,
) -> Result<Vec<Lease<'a>>> {
    let header: PopReply = reply.header()?;
    let mut counts = header.order_count_info.unwrap_or("").split(';');
    let mut leases: Vec<Lease<'a>> = Vec::new();
    for record in Records(&reply.body) {
        let record = record?;
        let mut retries = record.message().reconsume_times;
        let mut receipt = Receipt {
            start_offset: record.queue_offset(),
            pop_time: Timestamp(header.pop_time as u64),
            invisible: Duration::from_millis(header.invisible_time as u64),
            revive_queue: header.revive_queue,
            retry: retry_mark(record.topic(), topic),
            broker_name: broker.to_owned(),
            queue_id: record.stamp().queue_id,
            offset: record.queue_offset(),
        };
        // Without the offsets in the header, a receipt in the record is left from an earlier pop.
        let stamped = header.start_offset_info.and(record.properties().get(property::POP_RECEIPT));
        if is_lite {
            let offset = lite_offset(&record, topic)?;
            receipt = Receipt { start_offset: offset, queue_id: 0, offset, ..receipt };
            retries = retries.max(counts.next().and_then(last_number).unwrap_or(0));
        } else if let Some(stamped) = stamped {
            receipt = stamped.parse().map_err(Error::malformed)?;
        } else {
            let Receipt { retry, queue_id, offset, .. } = receipt;
            let queue = format!("{retry} {queue_id} ");
            let same_queue = |earlier: &&Lease<'_>| {
                (earlier.receipt.retry, earlier.receipt.queue_id) == (retry, queue_id)
            };
            receipt.start_offset = match leases.iter().find(same_queue) {
                Some(earlier) => earlier.receipt.start_offset,
                None => entry(header.start_offset_info, &queue).unwrap_or(offset),
            };
            if let counts @ Some(_) = header.order_count_info {
                let own = entry(counts, &format!("{retry} qo{queue_id}%{offset} "));
                retries = retries.max(own.or_else(|| entry(counts, &queue)).unwrap_or(0));
            }
        }
        leases.push(Lease { record, receipt, retries });
    }
    Ok(leases)
}

fn retry_mark(stored_in: &str, popped: &str) -> u8 {
    match stored_in != popped && stored_in.starts_with(name::RETRY_PREFIX) {
        true if stored_in.contains('+') => 2,
        true => 1,
        false => 0,
    }
}

/// The number after `key` in a list joined by `;`.
fn entry<N: std::str::FromStr>(list: Option<&str>, key: &str) -> Option<N> {
    list?.split(';').find_map(|entry| entry.strip_prefix(key))?.parse().ok()
}

fn last_number(entry: &str) -> Option<u32> {
    entry.rsplit(' ').next()?.parse().ok()
}

/// A message may be in several light queues; it lists their names and its offset in each.
fn lite_offset(record: &Record<'_>, parent: &str) -> Result<u64> {
    let list = |name| record.properties().get(name).unwrap_or("").split(',');
    let is_ours = |queue| name::split_lite_queue(queue).is_some_and(|(topic, _)| topic == parent);
    let found =
        list(property::LITE_QUEUE).zip(list(property::LITE_OFFSET)).find(|pair| is_ours(pair.0));
    found
        .and_then(|(_, offset)| offset.parse().ok())
        .ok_or_else(|| Error::malformed("a lite message lacks its offset"))
}

#[cfg(test)]
mod tests {
    use rocketmq_common::{Message, Stamp};
    use rocketmq_remoting::WriteFields;

    use super::*;

    const HEADER: PopReply<'_> = PopReply {
        pop_time: 1000,
        invisible_time: 30,
        revive_queue: 7,
        rest: 0,
        start_offset_info: None,
        msg_offset_info: None,
        order_count_info: None,
    };

    /// The receipts and retries in a reply whose records have these queues, offsets and properties.
    fn read(header: PopReply<'_>, is_lite: bool, records: &[(u32, u64, &str)]) -> Vec<String> {
        let (mut reply, mut body) = (Frame::default(), Vec::new());
        header.write_fields(&mut reply.fields);
        for &(queue_id, queue_offset, properties) in records {
            let stamp = Stamp { queue_id, queue_offset, ..Stamp::default() };
            Message::new("t", b"x").with_properties(properties).encode(&stamp, &mut body);
        }
        reply.body = body.into();
        let leases = leases(&reply, "t", "b", is_lite).unwrap();
        leases.iter().map(|lease| format!("{} x{}", lease.receipt, lease.retries)).collect()
    }

    #[test]
    fn a_receipt_starts_where_the_header_says_its_queue_does() {
        let header = PopReply { start_offset_info: Some("1 0 2;0 0 4;0 1 9"), ..HEADER };
        let retried = "POP_CK\u{1}2 900 30 7 1 b 0 2";

        assert_eq!(
            read(header, false, &[(0, 2, retried), (0, 5, ""), (1, 9, ""), (0, 6, "")]),
            [
                "2 900 30 7 1 b 0 2 x0",
                "4 1000 30 7 0 b 0 5 x0",
                "9 1000 30 7 0 b 1 9 x0",
                "4 1000 30 7 0 b 0 6 x0"
            ]
        );
    }

    #[test]
    fn an_ordered_pop_counts_deliveries_in_its_header() {
        let header = PopReply { order_count_info: Some("0 qo0%5 2;0 0 1"), ..HEADER };

        assert_eq!(
            read(header, false, &[(0, 5, "POP_CK\u{1}stale"), (0, 6, "")]),
            ["5 1000 30 7 0 b 0 5 x2", "5 1000 30 7 0 b 0 6 x1"]
        );
    }

    #[test]
    fn a_lite_receipt_holds_the_offset_in_the_lite_topic() {
        let header = PopReply { order_count_info: Some("0 qo0%3 2"), ..HEADER };
        let properties =
            "INNER_MULTI_DISPATCH\u{1}%LMQ%x,%LMQ%$t$l\u{2}INNER_MULTI_QUEUE_OFFSET\u{1}8,3";

        assert_eq!(read(header, true, &[(2, 50, properties)]), ["3 1000 30 7 0 b 0 3 x2"]);
    }
}
