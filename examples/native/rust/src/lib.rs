//! An ordinary `async fn`, awaited from Python. Run `cargo build --release`, and then main.py.

mod timer;
mod wakeloop;

use std::time::Duration;

use timer::Timer;
use wakeloop::PyObject;

/// Says when the `async fn` that holds it ends, whether it finished or was cancelled.
struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        println!("rust: dropped");
    }
}

async fn count_down(from: u32, pause: Duration) -> String {
    let _farewell = Farewell;
    for left in (1..=from).rev() {
        println!("rust: {left}");
        Timer::new(pause).await;
    }
    "lift-off".to_owned()
}

/// # Safety
/// The caller holds the GIL, as `ctypes.PyDLL` does.
#[no_mangle]
pub unsafe extern "C" fn countdown(from: u32, seconds: f64) -> *mut PyObject {
    // Inside the future, where a panic over a negative time becomes a Python exception.
    let future = async move { count_down(from, Duration::from_secs_f64(seconds)).await };
    wakeloop::into_python(future)
}
