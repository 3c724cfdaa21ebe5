//! Fingerprints: how two libraries find out that they lay a type out alike.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::heap;

/// A type that can cross between libraries by pointer. Use the derive.
///
/// # Safety
/// `describe` must note all that decides the type's layout and meaning. Unless it calls
/// [`Fingerprint::disqualify`], a value may hold no pointer into a library's image and must need
/// no code of its own to be dropped.
pub unsafe trait Direct: Sized + 'static {
    /// Notes the type's structure.
    fn describe(fingerprint: &mut Fingerprint);
}

/// A hash of a type's whole structure, in the making.
pub struct Fingerprint {
    hasher: DefaultHasher,
    /// The types described so far, so that a recursive one ends.
    seen: Vec<TypeId>,
    qualifies: bool,
}

impl Fingerprint {
    /// Notes a name, an offset or an attribute.
    pub fn note(&mut self, fact: impl Hash) {
        fact.hash(&mut self.hasher);
    }

    /// Notes a type that this one contains.
    pub fn nest<T: Direct>(&mut self) {
        if let Some(index) = self.seen.iter().position(|seen| *seen == TypeId::of::<T>()) {
            return self.note(("again", index));
        }
        self.seen.push(TypeId::of::<T>());
        self.note((size_of::<T>(), align_of::<T>(), size_of::<Option<T>>()));
        T::describe(self);
        self.note("end");
    }

    /// Sends the type, and all that contain it, by JSON.
    pub fn disqualify(&mut self) {
        self.qualifies = false;
    }
}

/// Asks what a concrete type implements. Where its own constants do not apply, [`Fallback`]'s do.
pub struct Probe<T>(PhantomData<T>);

/// How to describe `T`.
pub struct Description<T>(fn(&mut Fingerprint), PhantomData<fn(T) -> T>);

impl<T> Description<T> {
    /// Notes `T` as part of another type.
    pub fn note(self, fingerprint: &mut Fingerprint) {
        (self.0)(fingerprint);
    }
}

impl<T: Direct> Probe<T> {
    /// For a type that may qualify.
    pub const DESCRIPTION: Description<T> = Description(Fingerprint::nest::<T>, PhantomData);
}

#[expect(drop_bounds, reason = "it asks about `impl Drop`, not about drop glue")]
impl<T: Drop> Probe<T> {
    /// For a type with its own `Drop`.
    pub const HAS_DROP: bool = true;
}

/// See [`Probe`].
pub trait Fallback<T> {
    /// For a type that does not qualify.
    const DESCRIPTION: Description<T> = Description(Fingerprint::disqualify, PhantomData);
    /// For a type without its own `Drop`.
    const HAS_DROP: bool = false;
}

impl<T> Fallback<T> for Probe<T> {}

/// What a payload's pointer means. It is part of the fingerprint, so no two can be confused.
#[derive(Clone, Copy)]
pub(super) enum Loan {
    Shared,
    Exclusive,
    Slot,
    List,
}

/// A type's fingerprint, worked out on first use.
pub struct Shape<T> {
    /// A `&'static`, which Rust 1.88 does not let a `const` reach if its target may change.
    fingerprint: *const AtomicU64,
    description: Description<T>,
}

// SAFETY: the pointer stands for a shared reference to an atomic.
unsafe impl<T> Send for Shape<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shape<T> {}

const UNKNOWN: u64 = 0;
const JSON_ONLY: u64 = 1;

impl<T> Shape<T> {
    /// Takes `Probe::<T>::DESCRIPTION`, and a zero that nothing else uses.
    pub const fn new(description: Description<T>, fingerprint: &'static AtomicU64) -> Self {
        Self { fingerprint, description }
    }

    /// For a place where the concrete type is not known.
    pub(crate) const fn json() -> Self {
        static SETTLED: AtomicU64 = AtomicU64::new(JSON_ONLY);
        Self::new(Probe::<T>::DESCRIPTION, &SETTLED)
    }

    #[inline(always)]
    fn cache(&self) -> &AtomicU64 {
        // SAFETY: `new` took it as a `&'static`.
        unsafe { &*self.fingerprint }
    }

    /// 0 if the type goes by JSON.
    #[inline(always)]
    pub(super) fn fingerprint(&self, loan: Loan) -> u64 {
        let fingerprint = match self.cache().load(Relaxed) {
            UNKNOWN => self.compute(),
            known => known,
        };
        if fingerprint == JSON_ONLY { 0 } else { fingerprint ^ loan as u64 }
    }

    #[cold]
    fn compute(&self) -> u64 {
        const COMPILER: &str = env!("AALIS_COMPILER");
        let (hasher, qualifies) = (DefaultHasher::new(), !COMPILER.is_empty());
        let mut fingerprint = Fingerprint { hasher, seen: Vec::new(), qualifies };
        fingerprint.note((COMPILER, heap::identity()));
        (self.description.0)(&mut fingerprint);
        let value =
            if fingerprint.qualifies { fingerprint.hasher.finish() | 1 << 63 } else { JSON_ONLY };
        self.cache().store(value, Relaxed);
        value
    }
}

macro_rules! direct {
    ($($type:ty $(: $($parameter:ident)*)?),* $(,)?) => {$(
        // SAFETY: it points only to the heap, and one compiler has one layout for it.
        unsafe impl<$($($parameter: Direct),*)?> Direct for $type {
            fn describe(fingerprint: &mut Fingerprint) {
                fingerprint.note(stringify!($type));
                $($(fingerprint.nest::<$parameter>();)*)?
            }
        }
    )*};
}

direct! {
    (), bool, char, f32, f64, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize,
    String, Box<str>, std::time::Duration,
    Option<T>: T, Result<T, E>: T E, Box<T>: T, Box<[T]>: T, Vec<T>: T, VecDeque<T>: T,
    BTreeSet<T>: T, BTreeMap<K, V>: K V,
    (A,): A, (A, B): A B, (A, B, C): A B C, (A, B, C, D): A B C D,
    (A, B, C, D, E): A B C D E, (A, B, C, D, E, F): A B C D E F,
}

// SAFETY: it is its elements and nothing else.
unsafe impl<T: Direct, const N: usize> Direct for [T; N] {
    fn describe(fingerprint: &mut Fingerprint) {
        fingerprint.note(("array", N));
        fingerprint.nest::<T>();
    }
}
