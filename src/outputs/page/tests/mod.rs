//! The page's words, from a made-up cluster. `tests/cli` has what needs a browser.

mod links;
mod lists;
mod scope;

use std::sync::Arc;
use std::time::Duration;

use super::{Page, route};
use crate::finding::Finding;
use crate::finding::snapshot::Snapshot;
use crate::model::coverage::GapReason;
use crate::model::observation::WatchUpdate;
use crate::model::time::Wall;
use crate::outputs::filter::Filter;
use crate::outputs::names::Names;
use crate::outputs::record::{Bucket, HistoryStatus, Listing, Record, Records, Unavailable};
use crate::tests::objects::{Obj, widget};
use crate::tests::world::World;

/// A history that holds these findings, or that cannot be read.
struct Stored(Result<Vec<Finding>, Unavailable>);

impl Records for Stored {
    fn status(&self) -> Option<HistoryStatus> {
        let since = "2026-01-01T14:00:00Z".parse().unwrap();
        Some(HistoryStatus { on_disk: false, since, incomplete: None })
    }

    fn list(&self, filter: &Filter) -> Result<Listing, Unavailable> {
        let mut all = self.0.clone()?;
        all.retain(|finding| filter.matches(finding));
        let total = all.len();
        let page = all.into_iter().skip(filter.offset).take(filter.limit.unwrap());
        Ok(Listing { findings: page.map(Arc::new).collect(), total })
    }

    fn timeline(
        &self,
        _: &Filter,
        from: Wall,
        _: Duration,
        _: usize,
    ) -> Result<Vec<Bucket>, Unavailable> {
        Ok(vec![Bucket { from, started: 1, critical: 1, warning: 500, info: 0 }])
    }

    fn namespaces_and_teams(&self, filter: &Filter) -> Result<Names, Unavailable> {
        let all = self.0.clone()?;
        Ok(Names::of(all.iter().filter(|finding| filter.matches(finding))))
    }

    fn record(&self, id: &str) -> Result<Option<Record>, Unavailable> {
        let found = self.0.clone()?.into_iter().find(|finding| finding.id == id);
        Ok(found.map(|finding| Record { finding: Arc::new(finding), ..Record::default() }))
    }
}

fn get_with(snapshot: &Snapshot, stored: &Stored, address: &str) -> Page {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    route(snapshot, stored, path, query).unwrap()
}

fn get(snapshot: &Snapshot, address: &str) -> String {
    get_with(snapshot, &Stored(Ok(Vec::new())), address).body
}

/// The text between a mark in the markup and the next closing tag of that name.
#[track_caller]
fn text_in(body: &str, tag: &str, mark: &str) -> String {
    let (_, rest) = body.split_once(mark).unwrap_or_else(|| panic!("no {mark} in {body}"));
    let inner = rest.split_once(&format!("</{tag}>")).unwrap().0;
    inner.split('<').map(|piece| piece.split_once('>').map_or("", |(_, text)| text)).collect()
}

fn title(body: &str) -> String {
    text_in(body, "title", "<title")
}

fn put_held(world: &mut World, address: &str) -> Obj {
    let held = widget(address).terminating(&world.stamp(-700), 0, &["x.example/y"]);
    world.put(&held)
}

fn cut_off(world: &mut World, detail: &str) {
    for resource in world.snapshot().resources {
        world.send(
            &resource.resource,
            WatchUpdate::Blind(GapReason::Unavailable, detail.to_owned()),
        );
    }
    world.wait(1.0);
}
