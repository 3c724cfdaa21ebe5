//! Turns the SDK's closures and objects into handlers that the kernel can hold.

use std::ffi::c_void;
use std::ptr::NonNull;

use aalis_abi::{Call, Environment, Frame, Handler, Outcome, Step, Turn, contain};

use super::request::Request;
use super::runtime::Runtime;

/// Plugin code that answers calls.
pub trait Callee: Send + Sync + 'static {
    type Subject: Subject;

    /// Must run none of the author's code before the future is polled.
    fn call<'a>(
        &'a self,
        request: Request<'a>,
        subject: Self::Subject,
    ) -> impl Future<Output = Outcome> + Send + 'a;
}

/// What a callee takes from a call's `subject`.
pub trait Subject {
    /// # Safety
    /// `subject` must be null, or what the kernel passes to the callee's role.
    unsafe fn read(subject: *const c_void) -> Self;
}

impl Subject for () {
    unsafe fn read(_: *const c_void) {}
}

/// The handler must be given to the kernel in the role whose subject `callee` expects.
pub fn handler<C: Callee>(runtime: &Runtime, callee: C) -> Handler {
    let state = Box::into_raw(Box::new((runtime.clone(), callee))).cast_const().cast();
    Handler { state, start: start::<C>, drop: destroy::<C> }
}

unsafe extern "C" fn start<C: Callee>(
    state: *const c_void,
    call: &Call,
    frame: NonNull<Frame>,
    turn: &mut Turn,
) -> Step {
    // SAFETY: `state` is the box made above. The kernel keeps it, the frame and the payloads until
    // the future is dropped, and polls the future only while its own caller keeps the payloads.
    unsafe {
        let (runtime, callee) = &*state.cast::<(Runtime, C)>();
        turn.launch(Some(frame), runtime, || {
            callee.call(Request::new(*call), Subject::read(call.subject))
        })
    }
}

unsafe extern "C" fn destroy<C>(state: *const c_void) {
    // SAFETY: `state` is the box made above, and no call is using it.
    let (runtime, callee) = *unsafe { Box::from_raw(state.cast_mut().cast::<(Runtime, C)>()) };
    let _entered = runtime.enter();
    // The panic hook reports a panic here.
    _ = contain(|| drop(callee));
}
