//! Deployment tools that delete or revert what carries their label and is not in their source.

#[derive(Debug, PartialEq, Eq)]
pub struct Pruner {
    /// The label or annotation by which it knows its objects. An operator that copies its
    /// resource's labels to the children hands those over to the tool.
    pub key: &'static str,
    /// The field manager that it writes as.
    pub manager: &'static str,
    /// For a key that others use too: the resource of which its value must name an object.
    pub names: Option<&'static str>,
}

const fn by(key: &'static str, manager: &'static str) -> Pruner {
    Pruner { key, manager, names: None }
}

const ARGO_CD: &str = "argocd-controller";

pub static PRUNERS: [Pruner; 7] = [
    by("argocd.argoproj.io/tracking-id", ARGO_CD),
    by("argocd.argoproj.io/instance", ARGO_CD),
    Pruner { names: Some("applications.argoproj.io"), ..by("app.kubernetes.io/instance", ARGO_CD) },
    by("kustomize.toolkit.fluxcd.io/name", "kustomize-controller"),
    by("kapp.k14s.io/app", "kapp"),
    by("configmanagement.gke.io/managed", "configsync.gke.io"),
    by("addonmanager.kubernetes.io/mode", "kube-addon-manager"),
];
