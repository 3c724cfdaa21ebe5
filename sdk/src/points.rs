//! Contribution points: plugins hand in pieces, and the point's owner arranges them.

use aalis_abi::{self as abi, Outcome, Role};

use crate::boundary::{Callee, Request, Shape};
use crate::context::registration;
use crate::declared::{Declared, copyable};
use crate::{Context, Payload, Registration, Result};

/// Declares contribution points, each with the type of its pieces and its name.
///
/// ```
/// aalis_sdk::point!(pub Footer: String = "page:footer");
/// ```
#[macro_export]
macro_rules! point {
    ($($declarations:tt)*) => { $crate::__declare!(Point Point $($declarations)*); };
}

/// A contribution point declared with [`point!`].
pub struct Point<T: 'static>(&'static Declared<T>);

copyable!(Point);

impl<T> Point<T> {
    #[doc(hidden)]
    pub const fn new(declared: &'static Declared<T>) -> Self {
        Self(declared)
    }
}

/// One piece, as [`Context::collect`] returns it.
#[derive(Clone, Debug, PartialEq)]
pub struct Contribution<T> {
    /// `context id/local id`.
    pub key: String,
    /// A copy of what was contributed.
    pub spec: T,
}

struct Contributor<T: 'static>(&'static Shape<T>, Contribution<T>);

impl<T: Payload + Clone> Callee for Contributor<T> {
    type Subject = ();

    async fn call<'a>(&'a self, request: Request<'a>, (): ()) -> Outcome {
        request.push(self.0, &self.1.key, &self.1.spec)
    }
}

impl Context {
    /// Contributes `spec` under `id`, in place of this context's earlier one with that id. Fails if
    /// `id` is empty or contains `/`.
    pub fn contribute<T: Payload + Clone>(
        &self,
        point: Point<T>,
        id: &str,
        spec: T,
    ) -> Result<Registration> {
        let what = abi::Registration { id: id.into(), ..registration(Role::Member, point.0.name) };
        let key = format!("{}/{id}", self.id());
        self.try_register(&what, Contributor(&point.0.shape, Contribution { key, spec }))
    }

    /// The point's contributions, sorted by key. One that does not fit `T` is logged and left out.
    pub async fn collect<T: Payload>(&self, point: Point<T>) -> Vec<Contribution<T>> {
        let mut pieces = Vec::new();
        if let Err(fault) = self.0.scope.collect(&point.0.name, &point.0.shape, &mut pieces).await {
            tracing::error!("`{}` was not collected: {fault}", point.0.name.text);
        }
        pieces.sort_by(|a, b| a.0.cmp(&b.0));
        pieces.into_iter().map(|(key, spec)| Contribution { key, spec }).collect()
    }
}
