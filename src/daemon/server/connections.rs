//! Serves HTTP connections, and keeps slow, idle or too many clients from starving the others.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::client::{Client, Stream};

const MAX_CONNECTIONS: usize = 256;
/// Room for the cookies of a proxy in front.
const MAX_HEAD: usize = 32 << 10;
/// A whole exchange may take this many times as long as its request's head.
const TIMEOUTS_PER_EXCHANGE: u32 = 3;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// `wrap` makes the TLS handshake, or nothing. `timeout` is for that, and for a request's head.
pub async fn serve<Io, Wrapping, Answering>(
    listener: TcpListener,
    timeout: Duration,
    wrap: impl Fn(Stream) -> Wrapping,
    answer: impl Fn(Request<Incoming>, Arc<Client>) -> Answering + Clone + Send + 'static,
) -> Infallible
where
    Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Wrapping: Future<Output = std::io::Result<Io>> + Send + 'static,
    Answering: Future<Output = Response<Full<Bytes>>> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    let mut open: HashMap<tokio::task::Id, Arc<Client>> = HashMap::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        // Turning the newcomer away would let idle connections lock the kubelet's probes out.
        if open.len() >= MAX_CONNECTIONS || accepted.is_err() {
            let idlest = open.iter().min_by_key(|(_, client)| client.last_active());
            idlest.map(|(id, _)| *id).and_then(|id| open.remove(&id)).inspect(|it| it.evict());
        }
        let Ok((stream, _)) = accepted else {
            sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let Ok(stream) = Client::accept(stream) else { continue };
        let client = stream.client.clone();
        let conversation = converse(wrap(stream), answer.clone(), client.clone(), timeout);
        let own = client.clone();
        let task = tasks.spawn(async move {
            tokio::select! {
                biased;
                () = own.evicted() => {}
                () = own.timed_out(timeout * TIMEOUTS_PER_EXCHANGE) => {}
                () = conversation => {}
            }
        });
        open.insert(task.id(), client);
    }
}

async fn converse<Io, Answering>(
    wrapping: impl Future<Output = std::io::Result<Io>>,
    answer: impl Fn(Request<Incoming>, Arc<Client>) -> Answering,
    client: Arc<Client>,
    timeout: Duration,
) where
    Io: AsyncRead + AsyncWrite + Unpin,
    Answering: Future<Output = Response<Full<Bytes>>>,
{
    let Ok(Ok(io)) = tokio::time::timeout(timeout, wrapping).await else { return };
    let service = service_fn(move |request| {
        client.note_request();
        let answering = answer(request, client.clone());
        async { Ok::<_, Infallible>(answering.await) }
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(timeout)
        .max_buf_size(MAX_HEAD)
        // Queues a body as it is, where the other strategy would copy it.
        .writev(true)
        .serve_connection(TokioIo::new(io), service)
        .await;
}
