//! Kubernetes' names and rules. Nothing here has state, or knows of a particular cluster.

pub mod back_off;
pub mod clock;
pub mod control_plane;
pub mod finalizers;
pub mod platform;
pub mod pruners;
pub mod refusals;
pub mod release;
pub mod removals;
pub mod resources;
pub mod role;
pub mod selector;
