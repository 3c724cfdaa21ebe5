//! What each library holds in the system.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::{Mutex, MutexGuard, PoisonError};

use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Threading::{TlsFree, WaitForSingleObject};

use crate::loader::mapping::Obstacle;

#[derive(Default)]
pub struct Holdings {
    addresses: Range<usize>,
    threads: Vec<OwnedHandle>,
    /// Registered waits, whose callbacks run on the system's own threads.
    pub waits: Vec<usize>,
    /// Thread-local indexes. std never frees one, and aborts when the process's 1,088 run out.
    pub indexes: Vec<u32>,
    pub pinned: Option<&'static str>,
    pub is_closing: bool,
}

impl Holdings {
    pub fn add_thread(&mut self, thread: OwnedHandle) {
        self.forget_ended_threads();
        self.threads.push(thread);
    }

    /// A thread's handle is signalled only after its thread-local destructors have returned.
    fn forget_ended_threads(&mut self) {
        // SAFETY: the handle is open.
        self.threads
            .retain(|t| unsafe { WaitForSingleObject(t.as_raw_handle(), 0) } != WAIT_OBJECT_0);
    }

    fn obstacle(&mut self) -> Option<Obstacle> {
        self.forget_ended_threads();
        if let Some(reason) = self.pinned {
            return Some(Obstacle::ForGood(reason.into()));
        }
        Some(Obstacle::ForNow(match self.threads.len() {
            0 if self.waits.is_empty() => return None,
            0 => "it is still waiting for a child process or another system object".into(),
            1 => "a thread that it started is still running".into(),
            count => format!("{count} threads that it started are still running"),
        }))
    }
}

/// Every library's holdings, oldest first.
pub struct Ledger(BTreeMap<u64, Holdings>);

impl Ledger {
    /// Also taken under the loader's lock, so a holder must never wait for that one.
    pub fn lock() -> MutexGuard<'static, Self> {
        static LEDGER: Mutex<Ledger> = Mutex::new(Ledger(BTreeMap::new()));
        LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest wins, since it may lie where a library was closed a moment ago.
    pub fn owner_of(&mut self, code: usize) -> Option<&mut Holdings> {
        self.all().rfind(|holdings| holdings.addresses.contains(&code))
    }

    pub fn all(&mut self) -> impl DoubleEndedIterator<Item = &mut Holdings> {
        self.0.values_mut()
    }
}

/// One library's place in the ledger. It may be dropped only after the library is gone.
pub struct Account(u64);

impl Account {
    pub fn open(addresses: Range<usize>) -> Self {
        let Ledger(all) = &mut *Ledger::lock();
        let key = all.last_key_value().map_or(0, |(key, _)| key + 1);
        all.insert(key, Holdings { addresses, ..Holdings::default() });
        Self(key)
    }

    pub fn check(&self) -> Result<(), Obstacle> {
        self.with(|holdings| {
            let obstacle = holdings.obstacle();
            holdings.is_closing &= obstacle.is_none();
            obstacle.map_or(Ok(()), Err)
        })
    }

    pub fn begin_closing(&self) {
        self.with(|holdings| holdings.is_closing = true);
    }

    fn with<T>(&self, work: impl FnOnce(&mut Holdings) -> T) -> T {
        work(Ledger::lock().0.get_mut(&self.0).expect("an account stays until it is dropped"))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let holdings = Ledger::lock().0.remove(&self.0);
        for index in holdings.into_iter().flat_map(|holdings| holdings.indexes) {
            // SAFETY: the only code that knew the index is gone.
            unsafe { TlsFree(index) };
        }
    }
}
