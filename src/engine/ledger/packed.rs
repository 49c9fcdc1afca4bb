//! A finding beyond the cap, at a fifth of its size. It is needed again only when its episode ends.

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::finding::Finding;
use crate::model::time::Wall;

const NO_DETAILS: &str = "Its details were dropped, since so many findings were beyond the cap.";

pub struct PackedFinding {
    pub since: Wall,
    pub expires: Option<Wall>,
    deflated_json: Box<[u8]>,
}

impl PackedFinding {
    pub fn new(finding: &Finding) -> Option<Self> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut encoder, &serde_json::to_vec(finding).ok()?).ok()?;
        let deflated_json = encoder.finish().ok()?.as_slice().into();
        Some(Self { since: finding.since, expires: finding.expires, deflated_json })
    }

    pub fn without_details(finding: &Finding) -> Option<Self> {
        let (related, evidence, timeline, fix) = Default::default();
        let cause = NO_DETAILS.to_owned();
        Self::new(&Finding { related, evidence, timeline, fix, cause, ..finding.clone() })
    }

    pub fn unpack(&self) -> Option<Finding> {
        let json = std::io::read_to_string(DeflateDecoder::new(&*self.deflated_json)).ok()?;
        serde_json::from_str(&json).ok()
    }
}
