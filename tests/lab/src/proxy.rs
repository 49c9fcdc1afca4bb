//! A loopback proxy in front of the API server, for the faults that only a network has.
//!
//! It speaks plain HTTP to its client, so that it can see, refuse, change or swallow any request.

use crate::client::http_agent;
use crate::lab::Lab;
use crate::ports::free_port;
use crate::wait::eventually;
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;
use ureq::Agent;

/// A request as the proxy saw it.
#[derive(Clone, Debug)]
pub struct Call {
    /// The path and the query.
    pub target: String,
    pub at: Instant,
}

impl Call {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// Whether its query has this key.
    pub fn has(&self, key: &str) -> bool {
        self.target.split(['?', '&']).skip(1).any(|pair| pair.split('=').next() == Some(key))
    }

    pub fn is_for(&self, plural: &str) -> bool {
        self.path().rsplit('/').next() == Some(plural)
    }

    pub fn is_watch_of(&self, plural: &str) -> bool {
        self.is_for(plural) && self.has("watch")
    }

    pub fn is_heartbeat(&self) -> bool {
        self.target.contains("plumbline-heartbeat")
    }

    /// A page of all of them, not a look for one name.
    pub fn is_list_of(&self, plural: &str) -> bool {
        self.is_for(plural) && !self.has("watch") && !self.has("fieldSelector")
    }
}

#[derive(Clone)]
pub enum Treatment {
    Pass,
    /// Passes it on to the API server at this URL instead.
    SendTo(String),
    /// A `Status` with this code, and `Retry-After` if that is not 0.
    Refuse {
        code: u16,
        retry_after: u64,
    },
    /// 200 and this body, in the server's stead.
    Answer(String),
    /// Nothing, ever.
    Swallow,
    /// The connection is closed.
    Drop,
    /// Passes it on, and changes each JSON document of the reply.
    Edit(Arc<dyn Fn(&mut Value) + Send + Sync>),
}

impl Treatment {
    pub fn refuse(code: u16) -> Self {
        Self::Refuse { code, retry_after: 0 }
    }

    /// A watch that opens, and at once says that its version is too old.
    pub fn expired_watch() -> Self {
        Self::Answer(format!("{}\n", json!({"type": "ERROR", "object": status(410)})))
    }

    pub fn edit(change: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self::Edit(Arc::new(change))
    }
}

type Rule = Box<dyn FnMut(&Call) -> Treatment + Send>;

struct Connection {
    stream: TcpStream,
    latest: Mutex<Option<Call>>,
    is_black_hole: AtomicBool,
    is_idle: AtomicBool,
}

struct State {
    upstream: String,
    agent: Agent,
    rule: Mutex<Rule>,
    calls: Mutex<Vec<Call>>,
    connections: Mutex<Vec<Arc<Connection>>>,
    clock_offset: Mutex<TimeDelta>,
}

pub struct Proxy {
    state: Arc<State>,
    port: u16,
    is_closed: Arc<AtomicBool>,
}

impl Proxy {
    pub fn start(lab: &Lab) -> Self {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("cannot listen");
        let state = Arc::new(State {
            upstream: lab.url(),
            agent: http_agent(Some(lab.authority().pem())),
            rule: Mutex::new(Box::new(|_| Treatment::Pass)),
            calls: Mutex::default(),
            connections: Mutex::default(),
            clock_offset: Mutex::default(),
        });
        let proxy = Self { state: state.clone(), port, is_closed: Arc::default() };
        let is_closed = proxy.is_closed.clone();
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !is_closed.load(Ordering::Relaxed)) {
                let state = state.clone();
                thread::spawn(move || state.attend(stream));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// For the requests from now on.
    pub fn set_rule(&self, rule: impl FnMut(&Call) -> Treatment + Send + 'static) {
        *self.state.rule.lock().unwrap() = Box::new(rule);
    }

    /// Gives the requests that `picks` this treatment, and passes the others.
    pub fn treat(
        &self,
        mut picks: impl FnMut(&Call) -> bool + Send + 'static,
        treatment: Treatment,
    ) {
        self.set_rule(move |call| if picks(call) { treatment.clone() } else { Treatment::Pass });
    }

    /// Treats only the next request that `picks`.
    pub fn treat_once(&self, picks: impl Fn(&Call) -> bool + Send + 'static, treatment: Treatment) {
        let mut is_due = true;
        self.treat(move |call| picks(call) && std::mem::take(&mut is_due), treatment);
    }

    pub fn heal(&self) {
        self.set_rule(|_| Treatment::Pass);
    }

    /// Shifts the `Date` header.
    pub fn set_clock_offset(&self, offset: TimeDelta) {
        *self.state.clock_offset.lock().unwrap() = offset;
    }

    /// Closes the connections whose latest request `picks`. Gives their number.
    pub fn cut(&self, picks: impl Fn(&Call) -> bool) -> usize {
        self.each(picks, |connection| drop(connection.stream.shutdown(Shutdown::Both)))
    }

    /// Those connections stay open and carry nothing ever again, as when a NAT has forgotten them.
    pub fn black_hole(&self, picks: impl Fn(&Call) -> bool) -> usize {
        self.each(picks, |connection| connection.is_black_hole.store(true, Ordering::Relaxed))
    }

    /// Waits until there is one open watch of the resource, and makes that a black hole.
    #[track_caller]
    pub fn black_hole_the_watch_of(&self, plural: &str) {
        let count = eventually("a watch to black-hole", || {
            Some(self.black_hole(|call| call.is_watch_of(plural))).filter(|count| *count > 0)
        });
        assert_eq!(count, 1, "watches of {plural}");
    }

    /// Sends 408 on those of them that are idle, as HAProxy does when it tires of waiting.
    pub fn time_out_idle(&self, picks: impl Fn(&Call) -> bool) -> usize {
        const REPLY: &[u8] = b"HTTP/1.1 408 Request Time-out\r\ncontent-length: 0\r\n\r\n";
        let sent = std::cell::Cell::new(0);
        self.each(picks, |connection| {
            if connection.is_idle.swap(false, Ordering::Relaxed) && connection.send(REPLY).is_ok() {
                sent.set(sent.get() + 1);
            }
        });
        sent.get()
    }

    fn each(&self, picks: impl Fn(&Call) -> bool, action: impl Fn(&Connection)) -> usize {
        let connections = self.state.connections.lock().unwrap();
        let picked =
            connections.iter().filter(|it| it.latest.lock().unwrap().as_ref().is_some_and(&picks));
        picked.map(|connection| action(connection)).count()
    }

    /// The requests so far that `picks`, oldest first.
    pub fn calls(&self, picks: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.state.calls.lock().unwrap().iter().filter(|call| picks(call)).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
        self.cut(|_| true);
    }
}

type Headers = Vec<(String, String)>;

impl State {
    fn attend(&self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let connection = Arc::new(Connection {
            stream,
            latest: None.into(),
            is_black_hole: false.into(),
            is_idle: false.into(),
        });
        self.connections.lock().unwrap().push(connection.clone());
        while self.exchange(&connection).is_ok() {}
        if connection.is_black_hole.load(Ordering::Relaxed) {
            let _ = io::copy(&mut &connection.stream, &mut io::sink());
        }
        self.connections.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &connection));
    }

    fn exchange(&self, connection: &Connection) -> io::Result<()> {
        connection.is_idle.store(true, Ordering::Relaxed);
        let (call, mut headers) = read_request(&connection.stream)?;
        connection.is_idle.store(false, Ordering::Relaxed);
        self.calls.lock().unwrap().push(call.clone());
        *connection.latest.lock().unwrap() = Some(call.clone());
        let treatment = self.rule.lock().unwrap()(&call);
        let mut reply_headers = vec![("content-type".to_owned(), "application/json".to_owned())];
        let (code, body) = match &treatment {
            Treatment::Answer(body) => (200, body.clone()),
            Treatment::Refuse { code, retry_after } => {
                reply_headers.extend(
                    (*retry_after > 0).then(|| ("retry-after".into(), retry_after.to_string())),
                );
                (*code, status(*code).to_string())
            }
            Treatment::Swallow | Treatment::Drop => {
                connection
                    .is_black_hole
                    .fetch_or(matches!(treatment, Treatment::Swallow), Ordering::Relaxed);
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Treatment::Pass => {
                return self.forward(connection, &self.upstream, &call, headers, None);
            }
            Treatment::SendTo(url) => return self.forward(connection, url, &call, headers, None),
            Treatment::Edit(change) => {
                for (_, accept) in headers.iter_mut().filter(|(name, _)| name == "accept") {
                    let json: Vec<&str> =
                        accept.split(',').filter(|it| !it.contains("protobuf")).collect();
                    *accept = json.join(",");
                }
                return self.forward(connection, &self.upstream, &call, headers, Some(&**change));
            }
        };
        self.send_head(connection, code, reply_headers)?;
        if !body.is_empty() {
            connection.send_chunk(body.as_bytes())?;
        }
        connection.send_chunk(b"")
    }

    fn forward(
        &self,
        connection: &Connection,
        upstream: &str,
        call: &Call,
        headers: Headers,
        change: Option<&(dyn Fn(&mut Value) + Send + Sync)>,
    ) -> io::Result<()> {
        let mut request = self.agent.get(format!("{upstream}{}", call.target));
        for (name, value) in headers.iter().filter(|(name, _)| name != "host") {
            request = request.header(name, value);
        }
        let (head, body) = request.call().map_err(io::Error::other)?.into_parts();
        let kept = head.headers.iter().filter(|(name, _)| {
            ["content-type", "warning", "retry-after"].contains(&name.as_str())
        });
        let kept: Headers = kept
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()))
            .collect();
        let is_json = kept.iter().any(|(_, value)| value.starts_with("application/json"));
        self.send_head(connection, head.status.as_u16(), kept)?;
        let mut body = BufReader::new(body.into_reader());
        if let Some(change) = change.filter(|_| is_json) {
            for document in serde_json::Deserializer::from_reader(body).into_iter() {
                let mut document: Value = document?;
                change(&mut document);
                connection.send_chunk(format!("{document}\n").as_bytes())?;
            }
        } else {
            while let piece @ [_, ..] = body.fill_buf()? {
                let length = piece.len();
                connection.send_chunk(piece)?;
                body.consume(length);
            }
        }
        connection.send_chunk(b"")
    }

    fn send_head(&self, connection: &Connection, code: u16, headers: Headers) -> io::Result<()> {
        let date = (Utc::now() + *self.clock_offset.lock().unwrap()).format("%a, %d %b %Y %T GMT");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "HTTP/1.1 {code} -\r\ndate: {date}\r\ntransfer-encoding: chunked\r\n{lines}\r\n"
        );
        connection.send(head.as_bytes())
    }
}

impl Connection {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        if self.is_black_hole.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        (&self.stream).write_all(bytes)
    }

    /// An empty one ends the body.
    fn send_chunk(&self, bytes: &[u8]) -> io::Result<()> {
        self.send(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }
}

/// It takes only GET, which has no body.
fn read_request(stream: impl Read) -> io::Result<(Call, Headers)> {
    let mut lines =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let target = first.strip_prefix("GET ").and_then(|rest| rest.split(' ').next());
    let call =
        Call { target: target.ok_or(io::ErrorKind::InvalidData)?.to_owned(), at: Instant::now() };
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    Ok((call, lines.filter_map(header).collect()))
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code})
}
