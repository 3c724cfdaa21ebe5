//! Events: one plugin tells, and any number listen.

use aalis_abi::{Kind, Name, Outcome, Role};

use crate::boundary::{Callee, Request, SendFn, Shape, call_fn};
use crate::context::registration;
use crate::declared::{Declared, copyable};
use crate::outcome::failure;
use crate::{Context, IntoOutcome, Payload, Registration};

/// Declares events, each with its payload and its name.
///
/// ```
/// aalis_sdk::event! {
///     /// Someone has signed in.
///     pub SignedIn: String = "user:signed-in";
/// }
/// ```
#[macro_export]
macro_rules! event {
    ($($declarations:tt)*) => { $crate::__declare!(Event Event $($declarations)*); };
}

/// Declares families of events: a prefix with one payload, whose suffixes are chosen at run time.
///
/// ```
/// aalis_sdk::family!(pub Room: String = "chat:room:");
/// let lobby = Room.member("lobby");
/// ```
#[macro_export]
macro_rules! family {
    ($($declarations:tt)*) => { $crate::__declare!(Family Event $($declarations)*); };
}

/// An event declared with [`event!`].
pub struct Event<T: 'static>(&'static Declared<T>);

/// A family declared with [`family!`].
pub struct Family<T: 'static>(&'static Declared<T>);

/// One event of a [`Family`].
pub struct Member<T: 'static> {
    family: Family<T>,
    name: String,
}

copyable!(Event);
copyable!(Family);

impl<T> Event<T> {
    #[doc(hidden)]
    pub const fn new(declared: &'static Declared<T>) -> Self {
        Self(declared)
    }
}

impl<T> Family<T> {
    #[doc(hidden)]
    pub const fn new(declared: &'static Declared<T>) -> Self {
        Self(declared)
    }

    /// The event named by the prefix and `suffix`. If that name is also declared outright, it is
    /// that event, and its listeners get the payload that they declared.
    pub fn member(self, suffix: &str) -> Member<T> {
        Member { family: self, name: format!("{}{suffix}", self.0.name.text) }
    }
}

/// An [`Event`], or a [`Member`] of a family.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    note = "declare an event with `event!`, and pass the constant that it makes"
)]
pub trait EventName: Send + Sync {
    /// What the event carries.
    type Payload: Payload;

    #[doc(hidden)]
    fn with_name<R>(&self, with: impl FnOnce(&Name<'_>) -> R) -> R;

    #[doc(hidden)]
    fn shape(&self) -> &'static Shape<Self::Payload>;
}

impl<T: Payload> EventName for Event<T> {
    type Payload = T;

    #[inline(always)]
    fn with_name<R>(&self, with: impl FnOnce(&Name<'_>) -> R) -> R {
        with(&self.0.name)
    }

    #[inline(always)]
    fn shape(&self) -> &'static Shape<T> {
        &self.0.shape
    }
}

impl<T: Payload> EventName for &Member<T> {
    type Payload = T;

    fn with_name<R>(&self, with: impl FnOnce(&Name<'_>) -> R) -> R {
        with(&Name::made_up(Kind::Event, &self.name))
    }

    fn shape(&self) -> &'static Shape<T> {
        &self.family.0.shape
    }
}

struct Listener<T: 'static, F>(&'static Shape<T>, F);

impl<T, F, R> Callee for Listener<T, F>
where
    T: Payload,
    F: AsyncFn(&T) -> R + for<'a> SendFn<(&'a T,)> + Send + Sync + 'static,
    R: IntoOutcome,
{
    type Subject = ();

    #[inline(always)]
    async fn call<'a>(&'a self, request: Request<'a>, (): ()) -> Outcome {
        let payload = request.shared(self.0)?;
        call_fn(&self.1, &*payload).await.into_result().map_err(failure)
    }
}

impl Context {
    /// Calls `listener` for each emit of `event`. Its errors and panics are logged.
    pub fn on<E: EventName, F, R>(&self, event: E, listener: F) -> Registration
    where
        F: AsyncFn(&E::Payload) -> R + for<'a> SendFn<(&'a E::Payload,)> + Send + Sync + 'static,
        R: IntoOutcome,
    {
        let listener = Listener(event.shape(), listener);
        event.with_name(|name| self.register(&registration(Role::Member, *name), listener))
    }

    /// Awaits each of the event's listeners, in the order in which they were registered.
    #[inline(always)]
    pub async fn emit<E: EventName>(&self, event: E, payload: &E::Payload) {
        if let Err(fault) = self.0.scope.emit(&event, payload).await {
            event.with_name(|name| tracing::error!("`{}` was not emitted: {fault}", name.text));
        }
    }
}
