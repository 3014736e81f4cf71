//! A port that outlives the server behind it.
//!
//! A port that a crashed server let go could be taken by the test next door before the restart.
//! This one stays open and passes connections on. Cutting them is also what a crash looks like from
//! outside: no last reply, and no goodbye.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub(super) struct Port {
    pub address: SocketAddr,
    target: watch::Sender<Option<SocketAddr>>,
    _accepting: AbortOnDropHandle<io::Result<()>>,
}

impl Port {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, (target, targets)) = (listener.local_addr()?, watch::channel(None));
        let accepting = tokio::spawn(async move {
            loop {
                tokio::spawn(relay(listener.accept().await?.0, targets.clone()));
            }
        });
        Ok(Self { address, target, _accepting: AbortOnDropHandle::new(accepting) })
    }

    /// Cuts every connection. New ones go to `target`, or are closed at once if there is none.
    pub fn lead_to(&self, target: Option<SocketAddr>) {
        self.target.send_replace(target);
    }
}

async fn relay(mut client: TcpStream, mut targets: watch::Receiver<Option<SocketAddr>>) {
    let Some(target) = *targets.borrow_and_update() else { return };
    let copy = async {
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = targets.changed() => {}
        _ = copy => {}
    }
}
