//! A paged list, handed out in small batches as it arrives.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::client::{Client, Failure, Reply, Request};
use crate::config::Connection;
use crate::decode::Encoding;
use crate::decode::api::list_page::{ItemReader, ListPage};
use crate::decode::api::protobuf_page::ProtobufPage;
use crate::k8s::release::Release;

/// Spares the server, above all when every watch starts over at once.
pub const LISTS_AT_ONCE: usize = 3;
/// A list that hangs, as behind a dead webhook, gives up its turn after this long.
const MAX_IDLE_TURN: Duration = Duration::from_secs(2);
/// Few enough that the engine finds them still in the processor's cache.
const BATCH: usize = 16;
/// CRDs are large, and the server builds a whole page in memory.
pub const MAX_CRDS_IN_PAGE: usize = 100;
/// The first release that sends a list object by object, and so does not hold the whole reply.
pub const STREAMS_LISTS: Release = Release::v1(33);
const MAX_GROWTH: usize = 10;
const GROWN_PAGE_BYTES: usize = 16 << 20;

enum Page {
    Json(ListPage),
    Protobuf(ProtobufPage),
}

pub struct List<'a, R> {
    client: &'a Client,
    reader: R,
    request: Request,
    settings: Connection,
    turn: Option<SemaphorePermit<'a>>,
    /// The request for the next page.
    next: Option<Request>,
    page: Option<(Reply, Page)>,
    token: String,
    grows: bool,
    objects_read: usize,
    bytes_read: usize,
    /// Known once the first page has been read.
    pub resource_version: String,
    /// The server's count of the objects on later pages, at the end of a page that has one.
    pub remaining: Option<i64>,
    pub is_deprecated: bool,
}

impl<'a, R: ItemReader> List<'a, R> {
    /// A consistent read of the present state.
    pub fn new(client: &'a Client, request: Request, reader: R, settings: Connection) -> Self {
        let request = request.limit(settings.page_size);
        Self {
            client,
            reader,
            next: Some(request.clone()),
            request,
            settings,
            turn: None,
            page: None,
            token: String::new(),
            grows: false,
            objects_read: 0,
            bytes_read: 0,
            resource_version: String::new(),
            remaining: None,
            is_deprecated: false,
        }
    }

    /// Reads the state as it was at that version instead.
    pub fn at(mut self, version: &str) -> Self {
        self.next = Some(self.request.clone().exactly_at(version));
        self
    }

    /// Asks for larger pages after the first, if the objects are small. For each page the server's
    /// cache walks all the objects that remain, so many pages cost it quadratic time.
    pub fn growing(self) -> Self {
        Self { grows: true, ..self }
    }

    pub async fn in_turn(mut self, turns: &'a Semaphore) -> Self {
        self.turn = turns.acquire().await.ok();
        self
    }

    /// The next items, or `None` once the list is whole. An item is `None` if it was skipped.
    pub async fn batch(&mut self) -> Result<Option<Vec<Option<R::Item>>>, Failure> {
        let (mut reply, mut page) = match (self.page.take(), self.next.take()) {
            (Some(open), _) => open,
            (None, Some(next)) => {
                let (reply, largest) =
                    (self.open(&next).await?, self.settings.largest_object_bytes);
                match reply.encoding {
                    Encoding::Json => (reply, Page::Json(ListPage::new(largest))),
                    Encoding::Protobuf => (reply, Page::Protobuf(ProtobufPage::new(largest))),
                }
            }
            (None, None) => return Ok(None),
        };
        self.remaining = None;
        let mut items = Vec::new();
        while let Some(piece) = reply.piece(self.settings.request_timeout).await? {
            self.bytes_read = self.bytes_read.saturating_add(piece.len());
            let fed = match &mut page {
                Page::Json(page) => page.push_bytes(&piece, &self.reader, &mut items),
                Page::Protobuf(page) => page.push_bytes(&piece, &self.reader, &mut items),
            };
            fed.map_err(|_| Failure::InvalidResponse)?;
            if items.len() >= BATCH {
                self.objects_read += items.len();
                self.page = Some((reply, page));
                return Ok(Some(items));
            }
        }
        let meta = match page {
            Page::Json(page) => page.finish(&self.reader, &mut items),
            Page::Protobuf(page) => page.finish(),
        };
        let meta = meta.map_err(|_| Failure::InvalidResponse)?;
        self.objects_read += items.len();
        if self.resource_version.is_empty() {
            self.resource_version = meta.resource_version;
        }
        if !meta.r#continue.is_empty() {
            // A server that ignores the token would send its first page for ever.
            if meta.r#continue == self.token {
                return Err(Failure::InvalidResponse);
            }
            self.next = Some(self.next_page(&meta.r#continue));
            self.remaining = meta.remaining_item_count;
            self.token = meta.r#continue;
        }
        Ok(Some(items))
    }

    fn next_page(&self, token: &str) -> Request {
        let request = self.request.clone().continued(token);
        match self.bytes_read.checked_div(self.objects_read).filter(|_| self.grows) {
            Some(object_bytes) => request.limit(grown(self.settings.page_size, object_bytes)),
            None => request,
        }
    }

    async fn open(&mut self, request: &Request) -> Result<Reply, Failure> {
        let mut sending = std::pin::pin!(self.client.send(request, self.settings.request_timeout));
        let reply = match tokio::time::timeout(MAX_IDLE_TURN, &mut sending).await {
            Ok(reply) => reply,
            Err(_) => {
                self.turn = None;
                sending.await
            }
        }?;
        self.is_deprecated |= reply.is_deprecated;
        Ok(reply)
    }
}

fn grown(page_size: usize, object_bytes: usize) -> usize {
    let fitting = GROWN_PAGE_BYTES / object_bytes.max(1);
    fitting.clamp(page_size, page_size.saturating_mul(MAX_GROWTH))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_page_grows_tenfold_at_most_and_only_while_it_stays_within_16_mib() {
        let sizes = [0, 1 << 10, 8 << 10, 1 << 20].map(|bytes| super::grown(500, bytes));
        assert_eq!(sizes, [5000, 5000, 2048, 500]);
        assert_eq!(super::grown(usize::MAX, 1), usize::MAX);
    }
}
