//! What a list proves: for which kinds, and where, a missing object was missing from the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::inventory::{Inventory, KindId};
use super::layout::{CLUSTER_INFO, DumpPath};
use super::outline::Outline;
use super::served_types::TypeName;
use crate::decode::json::name_of;
use crate::model::Name;

/// Nobody types more names than this after `kubectl get`.
const MAX_NAMED: usize = 20;

/// A list's own fields.
#[derive(Default)]
pub struct ListFields {
    /// From a kind such as `PodList`.
    pub item_type: Option<TypeName>,
    pub is_list: bool,
    /// It is an object that happens to have a field named like a list.
    pub is_object: bool,
    is_paged: bool,
    /// It came from one run of `kubectl get`, which leaves the resourceVersion empty.
    is_from_kubectl: bool,
}

impl ListFields {
    pub fn read(fields: &[u8]) -> Self {
        let Ok(outline) = serde_json::from_slice::<Outline>(fields) else { return Self::default() };
        let item_kind = outline.kind.strip_suffix("List");
        Self {
            item_type: item_kind.and_then(|kind| TypeName::new(&outline.api_version, kind)),
            is_list: item_kind.is_some() && !outline.api_version.starts_with("audit.k8s.io"),
            is_object: !outline.metadata.name.is_empty(),
            is_paged: !outline.metadata.next_page.is_empty(),
            is_from_kubectl: outline
                .metadata
                .resource_version
                .as_ref()
                .is_some_and(|version| version.is_empty()),
        }
    }
}

pub struct List {
    pub item_type: Option<TypeName>,
    pub buffered_items: Option<BufferedItems>,
    /// Every item was read.
    pub is_complete: bool,
    items: usize,
    namespaces: BTreeMap<KindId, BTreeSet<Name>>,
}

impl List {
    pub fn new(item_type: Option<TypeName>) -> Self {
        Self {
            item_type,
            buffered_items: None,
            is_complete: true,
            items: 0,
            namespaces: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, kind: KindId, namespace: &str) {
        self.items += 1;
        let namespaces = self.namespaces.entry(kind).or_default();
        if !namespaces.contains(namespace) {
            namespaces.insert(name_of(namespace));
        }
    }

    /// `kubectl get deploy/api rs/web-1` writes the same `List` as `kubectl get deploy,rs`. One name
    /// gives no list, and names reach only one namespace.
    fn may_be_selected_by_name(&self, head: &ListFields, path: &DumpPath) -> bool {
        let namespaces: BTreeSet<&Name> =
            self.namespaces.values().flatten().filter(|namespace| !namespace.is_empty()).collect();
        let is_from_tool =
            head.item_type.is_some() || path.is_in_troubleshoot() || path.namespace().is_some();
        !is_from_tool && (2..=MAX_NAMED).contains(&self.items) && namespaces.len() <= 1
    }

    pub fn conclude(
        mut self,
        head: &ListFields,
        path: &DumpPath,
        run: &mut ClusterInfoRun,
        inventory: &mut Inventory,
    ) {
        let typed = head.item_type.as_ref().filter(|_| head.is_list);
        let typed = typed.and_then(|name| Some((inventory.kind_of(name).ok()?, name)));
        inventory.types.end_list(self.is_complete && !head.is_list);
        if head.is_paged {
            // The last page looks like a complete list.
            let kinds = self.namespaces.keys().copied().chain(typed.map(|(kind, _)| kind));
            return kinds.for_each(|kind| inventory.kinds[kind].has_unreliable_lists = true);
        }
        if !self.is_complete {
            return *run = ClusterInfoRun::default();
        }
        if let Some((kind, name)) = typed {
            let namespaces = self.namespaces.entry(kind).or_default();
            run.follow(kind, &name.kind, namespaces, inventory);
            if namespaces.is_empty() {
                let namespace =
                    if inventory.is_cluster_scoped(kind) { Some("") } else { path.namespace() };
                namespaces.extend(namespace.map(name_of));
            }
        }
        let may_be_selected_by_name = self.may_be_selected_by_name(head, path);
        for (kind, namespaces) in self.namespaces {
            if may_be_selected_by_name {
                inventory.kinds[kind].perhaps_listed.extend(namespaces);
                continue;
            }
            // troubleshoot writes the namespaces that it was asked for as a bare array.
            if !head.is_list && path.is_in_troubleshoot() && inventory.is_cluster_scoped(kind) {
                continue;
            }
            // One request reaches several namespaces only by asking for all of them.
            if namespaces.len() > 1 && (typed.is_some() || head.is_from_kubectl) {
                inventory.note_complete_list(kind, Name::new());
            }
            namespaces
                .into_iter()
                .for_each(|namespace| inventory.note_complete_list(kind, namespace));
        }
    }
}

/// The lists of one namespace in the stream of `kubectl cluster-info dump`. The empty ones among
/// them belong to the namespace that the others show.
#[derive(Default)]
pub struct ClusterInfoRun {
    kinds: Vec<KindId>,
    namespaces: BTreeSet<Name>,
}

impl ClusterInfoRun {
    fn follow(
        &mut self,
        id: KindId,
        kind: &str,
        namespaces: &BTreeSet<Name>,
        inventory: &mut Inventory,
    ) {
        let is_next =
            |run: &Self| CLUSTER_INFO.get(run.kinds.len()).is_some_and(|file| file.1 == kind);
        if !is_next(self) {
            *self = Self::default();
        }
        if is_next(self) {
            self.kinds.push(id);
            self.namespaces.extend(namespaces.iter().cloned());
        }
        if let (Some(namespace), 1) = (self.namespaces.first(), self.namespaces.len())
            && self.kinds.len() == CLUSTER_INFO.len()
        {
            self.kinds
                .iter()
                .for_each(|kind| inventory.note_complete_list(*kind, namespace.clone()));
        }
    }
}

/// Compressed, which is several gigabytes of a real list.
const MAX_BUFFERED: usize = 256 << 20;

/// A list's items until its kind is known, which sorted output writes only after them. They stay in
/// memory, so that no Secret reaches a disk.
pub struct BufferedItems(DeflateEncoder<Vec<u8>>);

impl BufferedItems {
    pub fn new() -> Self {
        Self(DeflateEncoder::new(Vec::new(), Compression::new(2)))
    }

    pub fn push(&mut self, json: &[u8], line: u64) -> io::Result<()> {
        if self.0.get_ref().len() > MAX_BUFFERED {
            let max = MAX_BUFFERED >> 20;
            let limit = format!("items without a kind exceed the limit of {max} MiB, compressed");
            return Err(io::Error::other(limit));
        }
        self.0.write_all(&line.to_le_bytes())?;
        self.0.write_all(&(json.len() as u64).to_le_bytes())?;
        self.0.write_all(json)
    }

    pub fn drain(self, mut take: impl FnMut(&[u8], u64)) -> io::Result<()> {
        let packed = self.0.finish()?;
        let mut items = BufReader::new(DeflateDecoder::new(&packed[..]));
        let (mut line, mut length, mut json) = ([0; 8], [0; 8], Vec::new());
        while items.read_exact(&mut line).is_ok() {
            items.read_exact(&mut length)?;
            json.clear();
            items.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut json)?;
            take(&json, u64::from_le_bytes(line));
        }
        Ok(())
    }
}
