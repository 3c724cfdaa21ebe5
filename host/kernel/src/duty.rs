//! What an entry is for, and so how it is named and who hears of its failures.

use std::fmt;
use std::sync::Arc;

use aalis_abi::{Fault, FaultKind, Identity, Kind, Outcome};
use tracing::error;

use crate::channel::Channel;
use crate::entry::Entry;
use crate::watch::Watch;

pub enum Duty {
    /// A listener or a middleware.
    Member(Arc<Channel>),
    Contribution {
        channel: Arc<Channel>,
        key: String,
    },
    Provider(Provider),
    Callback(Arc<Channel>),
    Stream(Arc<Channel>),
    Watcher(Watch),
    Cleanup {
        label: String,
    },
    Task,
    /// A plugin that the manager runs.
    Plugin,
    /// A plugin that `use_module` applies.
    Module,
}

pub struct Provider {
    pub channel: Arc<Channel>,
    pub identity: &'static Identity,
    pub priority: i32,
    /// The version of the contract that it was built with.
    pub version: String,
}

impl Duty {
    /// The channel in which the entry has a seat.
    pub fn channel(&self) -> Option<&Arc<Channel>> {
        match self {
            Self::Member(channel) | Self::Callback(channel) | Self::Stream(channel) => {
                Some(channel)
            }
            Self::Contribution { channel, .. } => Some(channel),
            Self::Provider(provider) => Some(&provider.channel),
            _ => None,
        }
    }

    pub fn provider(&self) -> Option<&Provider> {
        if let Self::Provider(provider) = self { Some(provider) } else { None }
    }

    /// Whether it is one of the four primitives, whose seats a successor takes over.
    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::Member(_) | Self::Contribution { .. } | Self::Provider(_))
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(channel) if channel.kind == Kind::Hook => {
                write!(f, "middleware on `{}`", channel.name)
            }
            Self::Member(channel) => write!(f, "listener on `{}`", channel.name),
            Self::Contribution { channel, key } => {
                write!(f, "contribution `{key}` to `{}`", channel.name)
            }
            Self::Provider(provider) => write!(f, "service `{}`", provider.channel.name),
            Self::Callback(_) => f.write_str("callback"),
            Self::Stream(_) => f.write_str("stream"),
            Self::Watcher(watch) => write!(f, "when_service of `{}`", watch.channel.name),
            Self::Cleanup { label } => write!(f, "cleanup {label}"),
            Self::Task => f.write_str("task"),
            Self::Plugin | Self::Module => f.write_str("apply"),
        }
    }
}

impl Entry {
    /// Logs a fault that no caller would see, and names the owner in one that a caller will.
    #[cold]
    pub fn attribute(&self, fault: Fault) -> Outcome {
        let kind = self.duty.channel().map(|channel| channel.kind);
        // A panic that has come through inner middleware has its owner's name already.
        let is_own_panic =
            fault.kind() == FaultKind::Panicked && fault.message().starts_with("panicked");
        let lacks_method = fault.kind() == FaultKind::Unsupported && kind == Some(Kind::Service);
        match kind {
            Some(Kind::Event | Kind::Point) => {
                error!(instance = %self.scope, "{self} failed: {fault}");
                Ok(())
            }
            Some(_) if is_own_panic || lacks_method => {
                Err(Fault::new(fault.kind(), format!("the {self} of {} {fault}", self.scope)))
            }
            _ => Err(fault),
        }
    }
}
