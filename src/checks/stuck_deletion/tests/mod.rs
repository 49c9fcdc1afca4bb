mod chains;
mod finalizers;
mod namespaces;
mod volumes;
mod webhooks;
