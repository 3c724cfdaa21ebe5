//! Both sides of a hook run: data that is lent inwards through each middleware and back.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;

use aalis_abi::{
    self as abi, Call, Cursor, Fault, Frame, Handler, HookRun, Name, Outcome, Step, Turn,
};
use serde_json::Value;

use super::direct::{Loan, Shape};
use super::handler::{Callee, Subject};
use super::payload::{Lent, Payload, decode, encode, unencodable};
use super::request::{Request, direct};
use super::runtime::Runtime;
use super::scope::{Scope, kernel};
use super::send::{SendFn, call_fn2, call_once};
use super::work::work;
use crate::merge::merge;
use crate::outcome::{IntoOutcome, passed_on};

/// The caller's data or, on the JSON route, a copy of it.
enum Data<'a, T> {
    Direct(&'a mut T),
    Copy(Box<(T, Original<'a>)>),
}

/// The caller's data, seen from the JSON route.
struct Original<'a> {
    payload: &'a abi::Payload,
    /// The copy as it was when last in step with the original, to tell what has changed since.
    base: Value,
}

impl<'a, T: Payload> Data<'a, T> {
    #[inline(always)]
    fn receive(request: Request<'a>, shape: &Shape<T>) -> Result<Self, Fault> {
        match direct(request.input(), shape, Loan::Exclusive) {
            // SAFETY: equal fingerprints mean a `T` on a shared heap, lent to this request alone.
            Some(value) => Ok(Self::Direct(unsafe { &mut *value })),
            None => Self::copy(request.input()),
        }
    }

    #[inline(never)]
    fn copy(payload: &'a abi::Payload) -> Result<Self, Fault> {
        let mut original = Original { payload, base: Value::Null };
        Ok(Self::Copy(Box::new((original.read()?, original))))
    }

    #[inline(always)]
    fn parts(&mut self) -> (&mut T, Option<&mut Original<'a>>) {
        match self {
            Self::Direct(value) => (value, None),
            Self::Copy(copy) => (&mut copy.0, Some(&mut copy.1)),
        }
    }

    #[inline(always)]
    fn give_back(self, outcome: Outcome) -> Outcome {
        match self {
            Self::Direct(_) => outcome,
            Self::Copy(mut copy) => outcome.and(copy.1.update(&copy.0)),
        }
    }
}

impl Original<'_> {
    fn read<T: Payload>(&mut self) -> Result<T, Fault> {
        // SAFETY: the payload is lent to this middleware, and no inner one is running.
        let copy = unsafe { self.payload.read_json(decode) }?;
        self.base = serde_json::to_value(&copy).map_err(|error| unencodable::<T>(&error))?;
        Ok(copy)
    }

    /// Makes the changes that were made to `copy`.
    #[inline(never)]
    fn update<T: Payload>(&mut self, copy: &T) -> Outcome {
        let changed = serde_json::to_value(copy).map_err(|error| unencodable::<T>(&error))?;
        if changed == self.base {
            return Ok(());
        }
        // SAFETY: the payload is lent to this middleware, and no inner one is running.
        unsafe {
            let mut original = self.payload.read_json(decode)?;
            merge(&self.base, &changed, &mut original);
            self.base = changed;
            self.payload.write_json(&encode(&original)?)
        }
    }
}

/// The rest of a hook run: the middleware further in, and then the default action.
pub struct Next<'a, T: 'static> {
    cursor: &'a Cursor,
    shape: &'static Shape<T>,
    original: Option<&'a mut Original<'a>>,
}

impl<T: Payload> Next<'_, T> {
    /// Runs the rest on `data`. A middleware that does not call this stops the run.
    #[inline(always)]
    pub async fn run(mut self, data: &mut T) -> crate::Result<()> {
        let outcome = {
            let lent;
            let payload = match &mut self.original {
                Some(original) => original.update(data).map(|()| original.payload)?,
                None => {
                    lent = Lent::exclusive(data, self.shape);
                    &lent.raw
                }
            };
            // SAFETY: the run goes on while its middleware does, and the payload outlives the await.
            unsafe { work!(|turn| (kernel().next)(self.cursor, payload, turn)) }
        };
        if let Some(original) = self.original {
            *data = original.read()?;
        }
        Ok(outcome?)
    }
}

impl Subject for Cursor {
    #[inline(always)]
    unsafe fn read(subject: *const c_void) -> Self {
        // SAFETY: a middleware's subject is a cursor.
        unsafe { subject.cast::<Self>().read() }
    }
}

pub struct Middleware<T: 'static, F>(pub &'static Shape<T>, pub F);

impl<T, F, R> Callee for Middleware<T, F>
where
    T: Payload,
    F: for<'a> AsyncFn(&'a mut T, Next<'a, T>) -> R + Send + Sync + 'static,
    F: for<'a> SendFn<(&'a mut T, Next<'a, T>)>,
    R: IntoOutcome,
{
    type Subject = Cursor;

    #[inline(always)]
    async fn call<'a>(&'a self, request: Request<'a>, cursor: Cursor) -> Outcome {
        let mut data = Data::receive(request, self.0)?;
        let (value, original) = data.parts();
        // SAFETY: this only shortens the payload's lifetime, and `Next` never replaces the payload.
        let original = original.map(|original| unsafe { &mut *ptr::from_mut(original).cast() });
        let next = Next { cursor: &cursor, shape: self.0, original };
        let outcome = call_fn2(&self.1, value, next).await.into_result().map_err(passed_on);
        data.give_back(outcome)
    }
}

/// A default action, in its caller's future. It is taken when it runs.
struct Action<'a, T: 'static, F> {
    runtime: &'a Runtime,
    shape: &'static Shape<T>,
    action: Option<F>,
}

unsafe extern "C" fn act<T, F, R>(
    state: *const c_void,
    call: &Call,
    frame: NonNull<Frame>,
    turn: &mut Turn,
) -> Step
where
    T: Payload,
    F: for<'a> AsyncFnOnce(&'a mut T) -> R + for<'a> SendFn<(&'a mut T,)> + Send,
    R: IntoOutcome,
{
    // SAFETY: `state` is the action that `run_hook` lent, which a run reaches at most once. It is
    // polled only through that function's future, which outlives it.
    unsafe {
        let Action { runtime, shape, action } = &mut *state.cast_mut().cast::<Action<'_, T, F>>();
        let (shape, action, request) = (*shape, action.take(), Request::new(*call));
        turn.launch(Some(frame), *runtime, || async move {
            let (Some(action), mut data) = (action, Data::receive(request, shape)?) else {
                return Ok(());
            };
            let outcome = call_once(action, data.parts().0).await.into_result().map_err(passed_on);
            data.give_back(outcome)
        })
    }
}

impl Scope {
    /// Returns whether the run reached the action.
    #[inline(always)]
    pub async fn run_hook<T, F, R>(
        &self,
        runtime: &Runtime,
        (name, shape, warn_on_stop): (&Name<'_>, &'static Shape<T>, bool),
        data: &mut T,
        action: F,
    ) -> Result<bool, Fault>
    where
        T: Payload,
        F: for<'a> AsyncFnOnce(&'a mut T) -> R + for<'a> SendFn<(&'a mut T,)> + Send,
        R: IntoOutcome,
    {
        extern "C" fn keep(_: *const c_void) {}

        let mut action = Action { runtime, shape, action: Some(action) };
        let lent = Handler {
            state: (&raw mut action).cast_const().cast(),
            start: act::<T, F, R>,
            drop: keep,
        };
        let lent = std::mem::ManuallyDrop::new(lent);
        let run = HookRun { action: &raw const *lent, warn_on_stop: AtomicBool::new(warn_on_stop) };
        let data = Lent::exclusive(data, shape);
        // SAFETY: the scope, the run, its action and the payload all outlive the await.
        unsafe { work!(|turn| (kernel().run_hook)(self.0, name, &run, &data.raw, turn)) }?;
        Ok(action.action.is_none())
    }
}
