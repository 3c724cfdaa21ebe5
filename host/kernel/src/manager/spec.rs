//! What a host tells the manager: which code to run, under which id, with which config.

use std::fmt;
use std::sync::Arc;

use aalis_abi::{Handler, Manifest};

use crate::image::Image;

/// One build of a plugin, from which activations are made.
pub trait Source: Send + Sync {
    fn manifest(&self) -> &Manifest;

    /// Makes the plugin's code ready for one activation. It may block.
    fn load(&self, instance: &str) -> Result<Loaded, String>;
}

pub struct Loaded {
    pub plugin: Handler,
    pub image: Arc<Image>,
    /// For an image of this activation's own: called when the kernel is done with it. It may block.
    pub close: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// What is wanted of an instance.
#[derive(Clone)]
pub struct Spec {
    pub id: Arc<str>,
    pub source: Arc<dyn Source>,
    /// JSON.
    pub config: Arc<str>,
    pub enabled: bool,
    /// Orders the activations that no dependency orders. Ties go by id.
    pub rank: usize,
}

impl Spec {
    pub(super) fn runs_like(&self, other: &Self) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.source), Arc::as_ptr(&other.source))
            && self.config == other.config
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        let (id, Manifest { name, reusable, core, .. }) = (&self.id, self.source.manifest());
        let problem = match id
            .strip_prefix(name.as_str())
            .map(|rest| rest.strip_prefix(':').ok_or(rest))
        {
            _ if *core && !self.enabled => {
                format!("{id} is a core plugin, so it cannot be disabled")
            }
            Some(Err("")) => return Ok(()),
            Some(Ok(suffix)) if suffix.is_empty() || suffix.contains(['/', '#']) => {
                format!("{id:?} needs a suffix that is not empty and has no `/` or `#`")
            }
            Some(Ok(_)) if *reusable => return Ok(()),
            Some(Ok(_)) => format!("{id} has a suffix, but the plugin {name} is not `reusable`"),
            _ => format!("{id:?} cannot be an instance of {name}: use `{name}` or `{name}:suffix`"),
        };
        Err(Refusal(problem))
    }
}

/// Why a request was not taken.
#[derive(Debug)]
pub struct Refusal(pub(super) String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
