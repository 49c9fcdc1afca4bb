//! Finds the cluster and the user, as kubectl would.

mod file;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

use super::failure::ConnectError;
pub use file::{AuthProvider, Cluster, Entry, Exec, Text, User};
use file::{Context, Document, Named};

#[derive(Clone, Debug, Default)]
pub struct ConnectOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// What a context names, or the same for the pod's service account.
pub struct Selected {
    /// `None` for the pod's service account.
    pub context: Option<String>,
    pub namespace: String,
    pub cluster: Entry<Cluster>,
    pub user: Entry<User>,
}

pub fn load(options: &ConnectOptions) -> Result<Selected, ConnectError> {
    let paths = paths(options);
    if paths.is_empty() {
        return in_cluster(options);
    }
    let merged = Merged::read(&paths)?;
    let Some(name) = options.context.as_deref().or(merged.current_context.get()) else {
        let known = merged.known_contexts();
        let cause = format!("the kubeconfig has no current context; pass --context ({known})");
        return in_cluster(options).map_err(|_| ConnectError(cause));
    };
    let Some(Entry { value: context, .. }) = find(&merged.contexts, name) else {
        let known = merged.known_contexts();
        return Err(ConnectError(format!("the kubeconfig has no context {name:?} ({known})")));
    };
    let Some(cluster) = find(&merged.clusters, &context.cluster.0) else {
        let cause = format!("the kubeconfig has no cluster {:?}", context.cluster.0);
        return Err(ConnectError(format!("context {name:?} cannot be used: {cause}")));
    };
    Ok(Selected {
        context: Some(name.to_owned()),
        namespace: context.namespace.get().unwrap_or("default").to_owned(),
        cluster,
        // kubectl too goes on without credentials.
        user: find(&merged.users, &context.user.0).unwrap_or_default(),
    })
}

/// A context in a form that can be compared with a later one, and holds no credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContextDigest {
    pub name: String,
    /// Stands for the server's address and CA.
    pub cluster: u64,
    /// Stands for the token or the certificate.
    pub credentials: u64,
}

/// The contexts that name a server, the current one first. A file that is not there has none.
pub fn contexts(options: &ConnectOptions) -> Result<Vec<ContextDigest>, ConnectError> {
    let mut paths = paths(options);
    paths.retain(|path| path.exists());
    let merged = Merged::read(&paths)?;
    let mut contexts: Vec<_> =
        merged.contexts.iter().filter_map(|(name, _)| merged.digest(name)).collect();
    contexts.sort_by_key(|context| context.name != merged.current_context.0);
    Ok(contexts)
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Empty if none was named and there is none in the usual place.
fn paths(options: &ConnectOptions) -> Vec<PathBuf> {
    if let Some(path) = &options.kubeconfig {
        return vec![path.clone()];
    }
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    if variable.is_empty() {
        let usual = std::env::home_dir().map(|home| home.join(".kube").join("config"));
        return usual.into_iter().filter(|path| path.exists()).collect();
    }
    // As in kubectl, the list may name files that are not there.
    let present: Vec<PathBuf> =
        std::env::split_paths(&variable).filter(|path| path.exists()).collect();
    if present.is_empty() { vec![variable.into()] } else { present }
}

type Entries<T> = Vec<(String, Entry<T>)>;

/// The first file to set a value or to define a name wins.
#[derive(Default)]
struct Merged {
    current_context: Text,
    clusters: Entries<Cluster>,
    contexts: Entries<Context>,
    users: Entries<User>,
}

impl Merged {
    fn read(paths: &[PathBuf]) -> Result<Self, ConnectError> {
        let mut merged = Self::default();
        for path in paths {
            file::read(path)?.into_iter().for_each(|document| merged.add(path, document));
        }
        Ok(merged)
    }

    fn digest(&self, name: &str) -> Option<ContextDigest> {
        let context = find(&self.contexts, name)?.value;
        let cluster = find(&self.clusters, &context.cluster.0)?;
        let user = find(&self.users, &context.user.0).unwrap_or_default();
        let server = cluster.value.server.get()?.trim_end_matches('/');
        let ca = cluster
            .pem(&cluster.value.certificate_authority_data, &cluster.value.certificate_authority);
        let certificate =
            user.pem(&user.value.client_certificate_data, &user.value.client_certificate);
        Some(ContextDigest {
            name: name.to_owned(),
            cluster: hash((server, ca)),
            credentials: hash((&user.value.token.0, certificate)),
        })
    }

    fn add(&mut self, file: &Path, document: Document) {
        if self.current_context.get().is_none() {
            self.current_context = document.current_context;
        }
        append(&mut self.clusters, file, document.clusters);
        append(&mut self.contexts, file, document.contexts);
        append(&mut self.users, file, document.users);
    }

    fn known_contexts(&self) -> String {
        let names: Vec<String> =
            self.contexts.iter().map(|(name, _)| name.escape_debug().to_string()).collect();
        if names.is_empty() { "it has none".into() } else { format!("it has {}", names.join(", ")) }
    }
}

fn append<T: Default>(entries: &mut Entries<T>, file: &Path, more: Option<Vec<Named<T>>>) {
    entries.extend(more.into_iter().flatten().map(|Named { name, value }| {
        (name.0, Entry { file: file.to_owned(), value: value.unwrap_or_default() })
    }));
}

fn find<T: Clone>(entries: &Entries<T>, wanted: &str) -> Option<Entry<T>> {
    entries.iter().find(|(name, _)| name == wanted).map(|(_, entry)| entry.clone())
}

fn in_cluster(options: &ConnectOptions) -> Result<Selected, ConnectError> {
    if let Some(context) = &options.context {
        return Err(ConnectError(format!("there is no kubeconfig to find context {context:?} in")));
    }
    if options.kubeconfig.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
        let advice = "pass --kubeconfig, set KUBECONFIG, or run Plumbline in a pod";
        return Err(ConnectError(format!("no kubeconfig was found; {advice}")));
    }
    // This reads the namespace and the CA, and not the token.
    let config = kube::Config::incluster().map_err(|error| {
        ConnectError(format!(
            "no kubeconfig was found, and the pod's account cannot be used: {error}"
        ))
    })?;
    let ca_file = config.root_cert_file.unwrap_or_default();
    let cluster = Cluster {
        server: Text(config.cluster_url.to_string()),
        certificate_authority: Text(ca_file.to_string_lossy().into_owned()),
        ..Cluster::default()
    };
    let token_file = Text(config.auth_info.token_file.unwrap_or_default());
    Ok(Selected {
        context: None,
        namespace: config.default_namespace,
        cluster: Entry { file: PathBuf::new(), value: cluster },
        user: Entry { file: PathBuf::new(), value: User { token_file, ..User::default() } },
    })
}
