//! Finds the channel for a name.
//!
//! Channels with declared names are never freed, so a service handle is plain data and a lookup
//! needs no lock. When a kernel ends, the next one takes over its directory.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, Weak};

use aalis_abi::{Kind, Name, series};
use parking_lot::Mutex;

use crate::channel::Channel;

static SPARE: Mutex<Vec<&'static Directory>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Directory {
    declared: Branches,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    channels: BTreeMap<(Kind, String, String), Weak<Channel>>,
    /// The preferred provider of each service.
    preferences: HashMap<String, String>,
}

/// A tree that only grows, branching on four bits of the hash at a time.
type Branches = [OnceLock<Box<Node>>; 16];

struct Node {
    hash: u64,
    channel: Arc<Channel>,
    branches: Branches,
}

impl Directory {
    pub fn take() -> &'static Self {
        SPARE.lock().pop().unwrap_or_else(|| Box::leak(Box::default()))
    }

    /// For a kernel that has no registrations left.
    pub fn give_back(&'static self) {
        for service in self.preferred_services() {
            self.prefer(&service, None);
        }
        SPARE.lock().push(self);
    }

    /// The channel of a declared name.
    #[inline(always)]
    pub fn declared(&'static self, name: &Name<'_>) -> &'static Arc<Channel> {
        let (mut branches, mut path) = (&self.declared, name.hash);
        loop {
            let node = branches[path as usize % 16].get_or_init(|| self.new_node(name));
            if node.hash == name.hash {
                return &node.channel;
            }
            (branches, path) = (&node.branches, path.rotate_right(4));
        }
    }

    #[cold]
    fn new_node(&'static self, name: &Name<'_>) -> Box<Node> {
        Box::new(Node {
            hash: name.hash,
            channel: self.listed(name),
            branches: Branches::default(),
        })
    }

    /// The channel of any name. That of a made-up name lasts only while it is used.
    pub fn channel(&'static self, name: &Name<'_>) -> Arc<Channel> {
        if name.hash == 0 { self.listed(name) } else { self.declared(name).clone() }
    }

    fn listed(&'static self, name: &Name<'_>) -> Arc<Channel> {
        let (text, series) = (name.text.as_str(), series(name.version.as_str()));
        let Listing { channels, preferences } = &mut *self.listing.lock();
        let listed = channels.entry((name.kind, text.into(), series.into())).or_default();
        listed.upgrade().unwrap_or_else(|| {
            let channel = Arc::new(Channel::new(name.kind, text, series, Some(self)));
            if name.kind == Kind::Service {
                channel.lock().prefer(preferences.get(text).map(String::as_str));
            }
            *listed = Arc::downgrade(&channel);
            channel
        })
    }

    pub fn unlist(&self, channel: &Channel) {
        let key = (channel.kind, channel.name.clone(), channel.series.clone());
        let channels = &mut self.listing.lock().channels;
        if channels.get(&key).is_some_and(|listed| listed.strong_count() == 0) {
            channels.remove(&key);
        }
    }

    /// The channels of every version of the service `name`, or of all services.
    pub fn services(&self, name: Option<&str>) -> Vec<Arc<Channel>> {
        self.listing.lock().services(name)
    }

    /// Sets a preference, and returns the channels that it applies to, unless it was set already.
    pub fn prefer(&self, service: &str, id: Option<&str>) -> Option<Vec<Arc<Channel>>> {
        let mut listing = self.listing.lock();
        let before = match id {
            Some(id) => listing.preferences.insert(service.into(), id.into()),
            None => listing.preferences.remove(service),
        };
        (before.as_deref() != id).then(|| {
            let channels = listing.services(Some(service));
            channels.iter().for_each(|channel| channel.lock().prefer(id));
            channels
        })
    }

    fn preferred_services(&self) -> Vec<String> {
        self.listing.lock().preferences.keys().cloned().collect()
    }
}

impl Listing {
    fn services(&self, name: Option<&str>) -> Vec<Arc<Channel>> {
        let from = (Kind::Service, name.unwrap_or_default().to_owned(), String::new());
        let listed = self.channels.range(from..).take_while(|((kind, text, _), _)| {
            *kind == Kind::Service && name.is_none_or(|name| name == text)
        });
        listed.filter_map(|(_, channel)| channel.upgrade()).collect()
    }
}
