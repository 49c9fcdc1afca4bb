//! What every part of `why` reads.

use crate::model::cluster::Cluster;
use crate::model::ownership::Index;

/// Far beyond any real chain. It keeps a made-up one off the stack.
pub const MAX_DEPTH: usize = 32;

/// The model, with its look-ups.
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub index: Index<'a>,
}
