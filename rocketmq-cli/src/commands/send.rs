//! `rocketmq send`.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, IsTerminal, Read, stdin};

use rocketmq_stack::remoting::MAX_FRAME_BYTES;
use tokio::task::spawn_blocking;

use super::Common;
use crate::operations::{Draft, Result};

/// Lines that have arrived together are sent together, up to these bounds.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_LINES: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The topic. The first message creates it
    topic: String,
    /// The body [default: all of standard input]
    body: Option<OsString>,
    /// Send each line of standard input as a message, except blank ones
    #[arg(short, long, conflicts_with = "body")]
    lines: bool,
    #[command(flatten)]
    draft: Draft,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { topic, body, lines, draft, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    let send = async |bodies| -> Result<()> {
        for receipt in operator.send(&topic, &draft, bodies).await? {
            common.print(&receipt, |receipt| receipt.id.clone())?;
        }
        Ok(())
    };
    if let Some(body) = body {
        return send(vec![body.into_encoded_bytes()]).await;
    }
    if stdin().is_terminal() {
        eprintln!("Reading standard input; Ctrl-D ends it.");
    }
    if !lines {
        let mut body = Vec::new();
        stdin().take(MAX_FRAME_BYTES as u64).read_to_end(&mut body)?;
        return send(vec![within_limit(body)?]).await;
    }
    let mut input =
        Lines { reader: BufReader::with_capacity(BATCH_BYTES, stdin()), has_begun: false };
    loop {
        // The connections need the runtime while this waits.
        let batch;
        (batch, input) = spawn_blocking(move || (input.next_batch(), input)).await?;
        match batch? {
            end if end.is_empty() => return Ok(()),
            bodies => send(bodies).await?,
        }
    }
}

struct Lines<R> {
    reader: BufReader<R>,
    has_begun: bool,
}

impl<R: Read> Lines<R> {
    /// Waits for one line, and adds those that have arrived with it.
    fn next_batch(&mut self) -> Result<Vec<Vec<u8>>> {
        let (mut batch, mut size) = (Vec::new(), 0);
        while batch.is_empty()
            || batch.len() < BATCH_LINES
                && size < BATCH_BYTES
                && self.reader.buffer().contains(&b'\n')
        {
            let mut line = Vec::new();
            if self.reader.by_ref().take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line)? == 0
            {
                break;
            }
            let line = within_limit(line)?;
            let mut body = &line[..];
            if !std::mem::replace(&mut self.has_begun, true) {
                if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] = body {
                    return Err("standard input is UTF-16; convert it to UTF-8".into());
                }
                body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
            }
            for end in [b"\n", b"\r"] {
                body = body.strip_suffix(end).unwrap_or(body);
            }
            if !body.trim_ascii().is_empty() {
                size += body.len();
                batch.push(body.to_vec());
            }
        }
        Ok(batch)
    }
}

fn within_limit(body: Vec<u8>) -> Result<Vec<u8>> {
    match body.len() < MAX_FRAME_BYTES {
        true => Ok(body),
        false => Err(format!("no broker takes a body of {} MiB", MAX_FRAME_BYTES >> 20).into()),
    }
}
