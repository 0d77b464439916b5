use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// One loopback address in front of a server, whose connections can be slowed or made to go silent.
pub struct Proxy {
    pub url: String,
    pub port: u16,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

struct State {
    target: u16,
    silence: CancellationToken,
    bytes_per_second: f64,
    /// When the link will have carried all that it has been given, toward the server and from it.
    busy_until: [Instant; 2],
    carried: usize,
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(State {
            target,
            silence: CancellationToken::new(),
            bytes_per_second: f64::INFINITY,
            busy_until: [Instant::now(); 2],
            carried: 0,
        }));
        let shared = state.clone();
        let accepting = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, shared.clone()));
            }
        }));
        Self { url: format!("redis://{address}"), port: address.port(), state, _accepting: accepting }
    }

    /// The connections that are open stay open, and carry nothing more.
    pub fn silence(&self) {
        std::mem::take(&mut self.state.lock().silence).cancel();
    }

    /// New connections go to another server.
    pub fn repoint(&self, port: u16) {
        self.state.lock().target = port;
    }

    /// All connections together get this much in each direction.
    pub fn throttle(&self, bytes_per_second: f64) {
        self.state.lock().bytes_per_second = bytes_per_second;
    }

    /// How many bytes have passed, in both directions.
    pub fn carried(&self) -> usize {
        self.state.lock().carried
    }
}

async fn serve(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let (target, silence) = {
        let state = state.lock();
        (state.target, state.silence.clone())
    };
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let both =
        async { tokio::try_join!(pump(from_client, to_server, &state, 0), pump(from_server, to_client, &state, 1)) };
    match silence.run_until_cancelled(both).await {
        Some(ended) => ended.map(drop),
        None => std::future::pending().await,
    }
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, state: &Mutex<State>, direction: usize) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let size = from.read(&mut buffer).await?;
        if size == 0 {
            return to.shutdown().await;
        }
        let arrival = {
            let mut state = state.lock();
            let takes = Duration::from_secs_f64(size as f64 / state.bytes_per_second);
            state.busy_until[direction] = state.busy_until[direction].max(Instant::now()) + takes;
            (!takes.is_zero()).then_some(state.busy_until[direction])
        };
        if let Some(arrival) = arrival {
            sleep_until(arrival).await;
        }
        to.write_all(&buffer[..size]).await?;
        state.lock().carried += size;
    }
}
