use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// One loopback address in front of a server, whose connections can be made to go silent.
pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<(u16, CancellationToken)>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((port, CancellationToken::new())));
        let current = state.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (port, silence) = current.lock().clone();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    if silence
                        .run_until_cancelled(tokio::io::copy_bidirectional(&mut client, &mut server))
                        .await
                        .is_none()
                    {
                        std::future::pending::<()>().await;
                    }
                });
            }
        });
        Self { url, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// The connections that are open stay open, and carry nothing more.
    pub fn silence(&self) {
        std::mem::take(&mut self.state.lock().1).cancel();
    }

    /// New connections go to another server.
    pub fn repoint(&self, port: u16) {
        self.state.lock().0 = port;
    }
}
