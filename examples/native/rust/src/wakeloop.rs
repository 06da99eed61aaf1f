//! The bridge: wakeloop's two headers in Rust, and a Rust future as a `wakeloop.Future`.

use std::ffi::{c_char, c_int, c_void, CString};
use std::future::Future;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::pin::Pin;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

pub type PyObject = c_void;

// The interpreter that loads this library supplies these.
extern "C" {
    static PyExc_RuntimeError: *mut PyObject;
    fn PyCapsule_GetPointer(capsule: *mut PyObject, name: *const c_char) -> *const c_void;
    fn PyErr_SetString(kind: *mut PyObject, message: *const c_char);
    fn PyEval_RestoreThread(state: *mut c_void);
    fn PyEval_SaveThread() -> *mut c_void;
    fn PyImport_ImportModule(name: *const c_char) -> *mut PyObject;
    fn PyObject_CallMethod(
        object: *mut PyObject,
        name: *const c_char,
        format: *const c_char,
        ...
    ) -> *mut PyObject;
    fn PyUnicode_FromStringAndSize(text: *const u8, size: isize) -> *mut PyObject;
    fn Py_DecRef(object: *mut PyObject);
}

// wakeloop.h

#[repr(C)]
struct WlWaker {
    data: *mut c_void,
    vtable: &'static WlWakerVTable,
}

#[repr(C)]
struct WlWakerVTable {
    clone: unsafe extern "C" fn(*mut c_void) -> WlWaker,
    wake: unsafe extern "C" fn(*mut c_void),
    wake_by_ref: unsafe extern "C" fn(*mut c_void),
    drop: unsafe extern "C" fn(*mut c_void),
}

// Every slot may be called on any thread.
unsafe impl Send for WlWaker {}
unsafe impl Sync for WlWaker {}

// Rust's own vtable uses Rust's calling convention, so ours goes behind an Arc.
impl Wake for WlWaker {
    fn wake(self: Arc<Self>) {
        unsafe { (self.vtable.wake_by_ref)(self.data) }
    }
}

impl Drop for WlWaker {
    fn drop(&mut self) {
        unsafe { (self.vtable.drop)(self.data) }
    }
}

// wakeloop_api.h

const WL_API_VERSION: c_int = 1;
const WL_POLL_ERROR: c_int = -1;
const WL_POLL_PENDING: c_int = 0;
const WL_POLL_READY: c_int = 1;

#[repr(C)]
struct WlFutureVTable {
    name: *const c_char,
    poll: unsafe extern "C" fn(*mut c_void, &WlWaker, &mut *mut PyObject) -> c_int,
    drop: unsafe extern "C" fn(*mut c_void),
    traverse: *const c_void,
}

#[repr(C)]
struct WlApi {
    future_new: unsafe extern "C" fn(*mut c_void, &'static WlFutureVTable) -> *mut PyObject,
}

unsafe fn wl_import() -> Option<&'static WlApi> {
    let name = c"wakeloop.native.api".as_ptr();
    let module = PyImport_ImportModule(name).as_mut()?;
    let capsule = PyObject_CallMethod(module, c"capsule".as_ptr(), c"i".as_ptr(), WL_API_VERSION);
    Py_DecRef(module);
    let api = PyCapsule_GetPointer(capsule.as_mut()?, name);
    Py_DecRef(capsule);
    api.cast::<WlApi>().as_ref()
}

// A Rust future behind that vtable.

type Boxed = Pin<Box<dyn Future<Output = String> + Send>>;

const VTABLE: WlFutureVTable = WlFutureVTable {
    name: c"RustFuture".as_ptr(),
    poll: poll_boxed,
    drop: drop_boxed,
    traverse: null(),
};

/// Rust futures often wake while they hold a lock that their `poll` takes. A waker backed by
/// Python needs the GIL for that, so polling with the GIL held could deadlock.
unsafe fn without_the_gil<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    let state = PyEval_SaveThread();
    let outcome = catch_unwind(AssertUnwindSafe(work));
    PyEval_RestoreThread(state);
    outcome
}

unsafe extern "C" fn poll_boxed(
    data: *mut c_void,
    lent: &WlWaker,
    result: &mut *mut PyObject,
) -> c_int {
    let future = &mut *data.cast::<Boxed>();
    let waker = Waker::from(Arc::new((lent.vtable.clone)(lent.data)));
    let poll = move || future.as_mut().poll(&mut Context::from_waker(&waker));
    match without_the_gil(poll) {
        Ok(Poll::Pending) => return WL_POLL_PENDING,
        Ok(Poll::Ready(text)) => {
            *result = PyUnicode_FromStringAndSize(text.as_ptr(), text.len() as isize);
        }
        Err(panic) => {
            let reason = (panic.downcast_ref::<String>().map(String::as_str))
                .or(panic.downcast_ref::<&str>().copied());
            let message = format!("the Rust future panicked: {:?}", reason.unwrap_or("?"));
            // Debug formatting has escaped any NUL.
            PyErr_SetString(PyExc_RuntimeError, CString::new(message).unwrap().as_ptr());
        }
    }
    if result.is_null() {
        WL_POLL_ERROR
    } else {
        WL_POLL_READY
    }
}

unsafe extern "C" fn drop_boxed(data: *mut c_void) {
    // A panic in a destructor has been printed already, and has no await to go to.
    let _ = without_the_gil(|| drop(Box::from_raw(data.cast::<Boxed>())));
}

/// A new `wakeloop.Future`, or null with an exception set. The caller holds the GIL.
pub unsafe fn into_python(future: impl Future<Output = String> + Send + 'static) -> *mut PyObject {
    let Some(api) = wl_import() else {
        return null_mut();
    };
    let boxed: Boxed = Box::pin(future);
    (api.future_new)(Box::into_raw(Box::new(boxed)).cast(), &VTABLE)
}
