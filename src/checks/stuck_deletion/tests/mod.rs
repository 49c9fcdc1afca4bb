mod chains;
mod finalizers;
mod namespaces;
mod volumes;
mod webhooks;

fn story(finding: &crate::finding::Finding) -> String {
    format!("{} {}", finding.summary, finding.cause)
}
