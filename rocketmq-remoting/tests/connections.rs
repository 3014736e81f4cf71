//! Servers and connections, over pipes in memory with paused time, and over real sockets.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rocketmq_remoting::header::OffsetReply;
use rocketmq_remoting::{
    Answered, BoxFuture, CallError, Connection, Encoding, Endpoints, Frame, Handler,
    MAX_FRAME_BYTES, NoRequests, Options, Pool, Reply, RequestCode, Responder, ResponseCode,
    Server,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(60);

// What the test server does with each code.
const ECHO: RequestCode = RequestCode::Heartbeat;
const HOLD: RequestCode = RequestCode::SendV2;
const LONG_POLL: RequestCode = RequestCode::Pull;
const SLOW: RequestCode = RequestCode::QueryMessage;
const STALL: RequestCode = RequestCode::SendBatch;
const CALL_BACK: RequestCode = RequestCode::GetConsumerRunningInfo;

/// The gate's position, or `None` once it has failed.
type Gate = watch::Sender<Option<u64>>;

struct Script {
    connection: Connection,
    gate: Gate,
    handled: Arc<AtomicUsize>,
}

impl Handler for Script {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        if request.request_code() == Some(STALL) && *self.gate.borrow() == Some(0) {
            let opened = self.gate(1);
            return responder.stall(async { drop(opened.await) });
        }
        let number = self.handled.fetch_add(1, Ordering::Relaxed) as u64 + 1;
        match request.request_code() {
            Some(ECHO | STALL) => responder.send(Reply::ok().body(request.body.clone())),
            Some(HOLD) => responder.succeed_after(number, &OffsetReply { offset: number as i64 }),
            Some(LONG_POLL) => {
                let watcher = self.gate.subscribe();
                responder.long_poll(async move {
                    let _watcher = watcher;
                    pending::<Reply>().await
                })
            }
            Some(SLOW) => {
                let watcher = self.gate.subscribe();
                responder.later(async move {
                    sleep(Duration::from_secs(1)).await;
                    drop(watcher);
                    Reply::ok()
                })
            }
            Some(CALL_BACK) => {
                let call = self.connection.start(&ECHO, b"").unwrap();
                responder.later(async { call.await.unwrap() })
            }
            _ => responder.send(Reply::not_supported(request)),
        }
    }

    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        let mut gate = self.gate.subscribe();
        Box::pin(async move {
            let position = *gate.wait_for(|at| at.is_none_or(|at| at >= mark)).await.unwrap();
            position.ok_or_else(|| Reply::new(ResponseCode::SYSTEM_ERROR, "the disk failed"))
        })
    }
}

struct Fixture {
    server: Server,
    gate: Gate,
    handled: Arc<AtomicUsize>,
}

impl Fixture {
    fn new() -> Self {
        Self::with(Options::default())
    }

    fn with(options: Options) -> Self {
        let (gate, handled) = (Gate::new(Some(0)), Arc::default());
        let shared = (gate.clone(), Arc::clone(&handled));
        let server = Server::new(options, move |connection| {
            let (gate, handled) = shared.clone();
            Script { connection, gate, handled }
        });
        Self { server, gate, handled }
    }

    async fn connect(&self) -> Connection {
        self.server
            .in_process()
            .connect("", Options::default(), Box::new(NoRequests))
            .await
            .unwrap()
    }

    /// A connection that has sent `bytes`, and does nothing more.
    async fn stalled_after(&self, bytes: &[u8]) -> DuplexStream {
        let (mut client, served) = tokio::io::duplex(1 << 16);
        self.server.serve(served, Endpoints::IN_PROCESS);
        client.write_all(bytes).await.unwrap();
        self.handled().await;
        client
    }

    async fn listen(&self) -> String {
        self.server.listen(TcpListener::bind("127.0.0.1:0").await.unwrap()).unwrap().to_string()
    }

    /// How many requests were handled once, with time paused, every task has done all it can.
    async fn handled(&self) -> usize {
        sleep(Duration::from_millis(1)).await;
        self.handled.load(Ordering::Relaxed)
    }
}

fn raw_request(code: RequestCode, body: &[u8]) -> Vec<u8> {
    let header = format!(r#"{{"code":{}}}"#, code as i32);
    let lengths = [4 + header.len() + body.len(), header.len()].map(|n| (n as u32).to_be_bytes());
    [lengths.as_flattened(), header.as_bytes(), body].concat()
}

#[tokio::test]
async fn pipelined_requests_of_every_size_get_their_own_replies_in_their_own_encoding() {
    let fixture = Fixture::new();
    let address = fixture.listen().await;
    for encoding in [Encoding::Json, Encoding::Binary] {
        let options = Options { encoding, ..Options::default() };
        let pool = Pool::new(Arc::new(rocketmq_remoting::Tcp), options, |_| NoRequests);
        let connection = pool.get(&address).await.unwrap();
        let bodies: Vec<_> = (0..23).map(|n| vec![n; (1 << n) - 1]).collect();
        let calls: Vec<_> =
            bodies.iter().map(|body| connection.start(&ECHO, body).unwrap()).collect();
        for (call, body) in calls.into_iter().zip(bodies) {
            let reply = call.await.unwrap();
            assert!(reply.encoding == encoding && reply.body == body);
        }
    }
}

#[tokio::test]
async fn a_bad_frame_costs_its_sender_the_connection_and_nobody_else_anything() {
    let fixture = Fixture::new();
    let (address, pool) = (fixture.listen().await, Pool::default());
    let bystander = pool.get(&address).await.unwrap();
    let truncated = &raw_request(ECHO, b"body")[..12];
    for bad in [b"GET / HTTP/1.1\r\n", &b"\0\0\0\x06\0\0\0\x02{]"[..], b"\0\0\0\0", truncated] {
        let mut socket = TcpStream::connect(&address).await.unwrap();
        socket.write_all(bad).await.unwrap();
        if bad == truncated {
            socket.shutdown().await.unwrap();
        }
        assert_eq!(socket.read(&mut [0]).await.unwrap_or(0), 0);
        assert_eq!(bystander.call(&ECHO, b"hi", PATIENCE).await.unwrap().body, "hi");
    }
}

#[tokio::test]
async fn a_pool_reconnects_after_a_close_and_names_an_address_that_refuses() {
    let fixture = Fixture::new();
    let (address, pool) = (fixture.listen().await, Pool::default());
    let first = pool.get(&address).await.unwrap();
    assert_eq!(pool.get(&address).await.unwrap().id(), first.id());
    first.close();
    assert_ne!(pool.get(&address).await.unwrap().id(), first.id());

    fixture.server.shutdown().await;
    let pool = Pool::new(fixture.server.in_process(), Options::default(), |_| NoRequests);
    let error = pool.call("there", &ECHO, b"", PATIENCE).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot connect to there: the server has stopped");
}

#[tokio::test(start_paused = true)]
async fn held_replies_wait_for_the_gate_let_others_pass_and_become_errors_if_it_fails() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    let [first, mut second] = [(); 2].map(|()| connection.start(&HOLD, b"").unwrap());
    connection.call(&ECHO, b"", PATIENCE).await.unwrap();

    fixture.gate.send_replace(Some(1));
    assert_eq!(first.await.unwrap().header(), Ok(OffsetReply { offset: 1 }));
    assert!(tokio::time::timeout(PATIENCE, &mut second).await.is_err());

    fixture.gate.send_replace(None);
    assert_eq!(second.await.unwrap().success().unwrap_err().remark, "the disk failed");
}

#[tokio::test(start_paused = true)]
async fn a_stalled_request_holds_back_those_behind_it_and_then_runs_with_its_body() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    let [stalled, behind] = [STALL, ECHO].map(|code| connection.start(&code, b"body").unwrap());
    assert_eq!(fixture.handled().await, 0);

    fixture.gate.send_replace(Some(1));
    assert_eq!(stalled.await.unwrap().body, "body");
    behind.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_is_not_read_either_and_is_closed_as_idle() {
    let fixture = Fixture::new();
    let (mut client, served) = tokio::io::duplex(1 << 16);
    fixture.server.serve(served, Endpoints::IN_PROCESS);
    let flood = raw_request(ECHO, &[0; 1 << 16]).repeat(100);
    assert!(client.write_all(&flood).await.is_err());
    assert!(fixture.handled().await < 10);
}

#[tokio::test(start_paused = true)]
async fn a_silent_connection_is_closed_unless_it_waits_for_us() {
    let fixture = Fixture::new();
    let (mut silent, served) = tokio::io::duplex(64);
    fixture.server.serve(served, Endpoints::IN_PROCESS);
    let (mut polling, served) = tokio::io::duplex(64);
    fixture.server.serve(served, Endpoints::IN_PROCESS);
    polling.write_all(&raw_request(LONG_POLL, b"")).await.unwrap();

    let start = Instant::now();
    assert_eq!(silent.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(start.elapsed().as_secs(), 121);
    assert!(tokio::time::timeout(10 * PATIENCE, polling.read(&mut [0])).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn closing_writes_what_was_queued_and_cancels_the_long_polls() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    let poll = connection.start(&LONG_POLL, b"").unwrap();
    assert_eq!((fixture.handled().await, fixture.gate.receiver_count()), (1, 1));

    connection.one_way(&ECHO, b"").unwrap();
    connection.close();
    connection.closed().await;
    assert_eq!((fixture.handled().await, fixture.gate.receiver_count()), (2, 0));
    assert!(matches!(poll.await, Err(CallError::Closed)));
    assert!(matches!(connection.one_way(&ECHO, b""), Err(CallError::Closed)));
}

#[tokio::test(start_paused = true)]
async fn a_server_calls_its_client_on_the_same_connection() {
    let fixture = Fixture::new();
    let reply = fixture.connect().await.call(&CALL_BACK, b"", PATIENCE).await.unwrap();
    assert_eq!(reply.remark, "request code 34 is not supported");
}

#[tokio::test(start_paused = true)]
async fn an_oversized_request_fails_alone() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    assert!(matches!(
        connection.start(&ECHO, &vec![0; MAX_FRAME_BYTES]),
        Err(CallError::TooLong(_))
    ));
    connection.call(&ECHO, b"", PATIENCE).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn shutdown_answers_or_refuses_every_request() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    let [synced, never_synced, slow, poll] =
        [HOLD, HOLD, SLOW, LONG_POLL].map(|code| connection.start(&code, b"").unwrap());
    fixture.handled().await;

    let outcomes = async {
        let poll = poll.await.unwrap().status();
        let late = connection.call(&ECHO, b"", PATIENCE).await.unwrap().status();
        assert_eq!([poll, late], [ResponseCode::GO_AWAY; 2]);
        fixture.gate.send_replace(Some(1));
        assert_eq!(synced.await.unwrap().status(), ResponseCode::SUCCESS);
        assert_eq!(slow.await.unwrap().status(), ResponseCode::SUCCESS);
        assert_eq!(never_synced.await.unwrap().status(), ResponseCode::SYSTEM_ERROR);
    };
    tokio::join!(fixture.server.shutdown(), outcomes);
}

async fn is_open(client: &mut DuplexStream) -> bool {
    client.write(&[]).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn half_frames_unread_replies_and_waiting_requests_share_one_limit_and_the_oldest_goes() {
    let [echo, poll] = [ECHO, LONG_POLL].map(|code| raw_request(code, &[0; 1 << 20]));
    for stuck in [&echo[..echo.len() - 1], &echo, &poll] {
        let fixture = Fixture::with(Options { max_buffered_bytes: 8 << 20, ..Options::default() });
        let mut clients = Vec::new();
        for _ in 0..9 {
            clients.push(fixture.stalled_after(stuck).await);
        }
        assert!(!is_open(&mut clients[0]).await && is_open(&mut clients[8]).await);

        let newcomer = fixture.stalled_after(&[]).await;
        let newcomer =
            Connection::open(newcomer, Endpoints::IN_PROCESS, Options::default(), NoRequests);
        assert_eq!(
            newcomer.call(&ECHO, &[0; 1 << 20], PATIENCE).await.unwrap().body.len(),
            1 << 20
        );
    }
}

#[tokio::test(start_paused = true)]
async fn connections_that_are_served_give_their_buffers_back_before_any_is_closed() {
    let fixture = Fixture::with(Options { max_buffered_bytes: 16 << 20, ..Options::default() });
    let mut connections = Vec::new();
    for _ in 0..32 {
        let stream = fixture.stalled_after(&[]).await;
        let connection =
            Connection::open(stream, Endpoints::IN_PROCESS, Options::default(), NoRequests);
        connection.call(&ECHO, &[0; 1 << 20], PATIENCE).await.unwrap();
        connections.push(connection);
    }
    fixture.handled().await;
    assert!(!connections.iter().any(Connection::is_closed));
}

#[tokio::test(start_paused = true)]
async fn a_relay_finishes_the_requests_of_a_client_that_does_not_read() {
    for is_relay in [false, true] {
        let fixture = Fixture::with(Options { is_relay, ..Options::default() });
        let requests = [raw_request(SLOW, b""), raw_request(ECHO, &[0; 1 << 20])].concat();
        let _client = fixture.stalled_after(&requests).await;
        sleep(Duration::from_secs(2)).await;
        assert_eq!(fixture.gate.receiver_count(), usize::from(!is_relay));
    }
}

#[tokio::test(start_paused = true)]
async fn one_waiting_request_more_than_the_limit_is_answered_busy() {
    let fixture = Fixture::new();
    let connection = fixture.connect().await;
    let _waiting: Vec<_> =
        (0..16_384).map(|_| connection.start(&LONG_POLL, b"").unwrap()).collect();
    let refusal = connection.call(&LONG_POLL, b"", PATIENCE).await.unwrap();
    assert_eq!(refusal.remark, "[OVERLOAD] 16384 requests already wait on this connection");
    assert_eq!(fixture.gate.receiver_count(), 16_384);
}

#[tokio::test(start_paused = true)]
async fn a_frame_of_exactly_the_limit_is_served() {
    let fixture = Fixture::new();
    let room = MAX_FRAME_BYTES - raw_request(HOLD, b"").len();
    let _client = fixture.stalled_after(&raw_request(HOLD, &vec![0; room])).await;
    assert_eq!(fixture.handled().await, 1);
    let mut over = fixture.stalled_after(&raw_request(HOLD, &vec![0; room + 1])[..4]).await;
    assert!(!is_open(&mut over).await);
}
