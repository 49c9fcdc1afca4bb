//! Finds the cluster and the user, as kubectl would.

mod file;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;

use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, NamedContext};
use secrecy::ExposeSecret;

use super::failure::ConnectError;
pub use file::Entry;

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
    pub user: Entry<AuthInfo>,
}

pub fn load(options: &ConnectOptions) -> Result<Selected, ConnectError> {
    let paths = paths(options);
    if paths.is_empty() {
        return in_cluster(options);
    }
    let merged = Merged::read(&paths)?;
    let Some(name) = options.context.as_deref().or(merged.current_context()) else {
        let known = merged.known_contexts();
        let cause = format!("the kubeconfig has no current context; pass --context ({known})");
        return in_cluster(options).map_err(|_| ConnectError(cause));
    };
    let Some(context) = merged.context(name) else {
        let known = merged.known_contexts();
        return Err(ConnectError(format!("the kubeconfig has no context {name:?} ({known})")));
    };
    let Some(cluster) = merged.cluster(&context) else {
        let cause = format!("the kubeconfig has no cluster {:?}", context.cluster);
        return Err(ConnectError(format!("context {name:?} cannot be used: {cause}")));
    };
    Ok(Selected {
        context: Some(name.to_owned()),
        cluster,
        user: merged.user(&context),
        namespace: context.namespace.unwrap_or("default".to_owned()),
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
        merged.contexts().filter_map(|context| merged.digest(&context.name)).collect();
    contexts.sort_by_key(|context| Some(&*context.name) != merged.current_context());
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

/// The first document to set a value or to define a name wins. kube's own merging forgets the file
/// that an entry came from.
struct Merged(Vec<Entry<Kubeconfig>>);

impl Merged {
    fn read(paths: &[PathBuf]) -> Result<Self, ConnectError> {
        let files: Result<Vec<_>, _> = paths.iter().map(|path| file::read(path)).collect();
        Ok(Self(files?.concat()))
    }

    fn current_context(&self) -> Option<&str> {
        self.0.iter().find_map(|config| config.value.current_context.as_deref())
    }

    fn contexts(&self) -> impl Iterator<Item = &NamedContext> {
        self.0.iter().flat_map(|config| &config.value.contexts)
    }

    fn context(&self, name: &str) -> Option<Context> {
        Some(self.contexts().find(|named| named.name == name)?.context.clone().unwrap_or_default())
    }

    fn cluster(&self, context: &Context) -> Option<Entry<Cluster>> {
        self.0.iter().find_map(|Entry { file, value }| {
            let named = value.clusters.iter().find(|named| named.name == context.cluster)?;
            Some(Entry { file: file.clone(), value: named.cluster.clone().unwrap_or_default() })
        })
    }

    /// If it is not defined, kubectl too goes on without credentials.
    fn user(&self, context: &Context) -> Entry<AuthInfo> {
        let name = context.user.as_deref().unwrap_or_default();
        let user = self.0.iter().find_map(|Entry { file, value }| {
            let named = value.auth_infos.iter().find(|named| named.name == name)?;
            Some(Entry { file: file.clone(), value: named.auth_info.clone().unwrap_or_default() })
        });
        user.unwrap_or_default()
    }

    fn digest(&self, name: &str) -> Option<ContextDigest> {
        let context = self.context(name)?;
        let (cluster, user) = (self.cluster(&context)?, self.user(&context));
        let server = cluster.value.server.as_ref()?.trim_end_matches('/');
        let token = user.value.token.as_ref().map(ExposeSecret::expose_secret);
        Some(ContextDigest {
            name: name.to_owned(),
            cluster: hash((server, cluster.ca_pem().unwrap_or_default())),
            credentials: hash((token, user.certificate_pem().unwrap_or_default())),
        })
    }

    fn known_contexts(&self) -> String {
        let names = Vec::from_iter(self.contexts().map(|it| it.name.escape_debug().to_string()));
        if names.is_empty() { "it has none".into() } else { format!("it has {}", names.join(", ")) }
    }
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
    let cluster = Cluster {
        server: Some(config.cluster_url.to_string()),
        certificate_authority: config.root_cert_file.map(|path| path.display().to_string()),
        ..Cluster::default()
    };
    Ok(Selected {
        context: None,
        namespace: config.default_namespace,
        cluster: Entry { file: PathBuf::new(), value: cluster },
        user: Entry { file: PathBuf::new(), value: config.auth_info },
    })
}
