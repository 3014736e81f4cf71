//! The PROXY protocol, versions 1 and 2, in which a load balancer names the client behind it.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncRead, AsyncReadExt};

const BINARY_SIGNATURE: [u8; 12] = *b"\r\n\r\n\0\r\nQUIT\n";
const MAX_TEXT_BYTES: usize = 107;

/// Reads the header and not a byte more. A balancer's own health check names no client.
pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<SocketAddr>> {
    let mut start = [0; 12];
    stream.read_exact(&mut start).await?;
    let client = if start == BINARY_SIGNATURE {
        let [command, family] = stream.read_u16().await?.to_be_bytes();
        let mut addresses = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut addresses).await?;
        parse_binary(command, family, &addresses)
    } else if start.starts_with(b"PROXY ") {
        let mut line = start.to_vec();
        while !line.ends_with(b"\r\n") && line.len() < MAX_TEXT_BYTES {
            line.push(stream.read_u8().await?);
        }
        parse_text(&line)
    } else {
        None
    };
    let problem = "a listed load balancer sent no valid PROXY header";
    client.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, problem))
}

fn parse_binary(command: u8, family: u8, addresses: &[u8]) -> Option<Option<SocketAddr>> {
    let (ip, ports) = match (command, family >> 4) {
        (0x21, 1) => (IpAddr::from(*addresses.first_chunk::<4>()?), addresses.get(8..12)?),
        (0x21, 2) => (IpAddr::from(*addresses.first_chunk::<16>()?), addresses.get(32..36)?),
        (0x20, _) | (0x21, 0 | 3) => return Some(None),
        _ => return None,
    };
    Some(Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*ports.first_chunk()?))))
}

fn parse_text(line: &[u8]) -> Option<Option<SocketAddr>> {
    let words: Vec<_> = str::from_utf8(line).ok()?.strip_suffix("\r\n")?.split(' ').collect();
    match words[1..] {
        ["UNKNOWN", ..] => Some(None),
        ["TCP4" | "TCP6", ip, _, port, _] => Some(Some(SocketAddr::new(
            ip.parse::<IpAddr>().ok()?.to_canonical(),
            port.parse().ok()?,
        ))),
        _ => None,
    }
}
