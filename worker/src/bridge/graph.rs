//! CUDA graphs.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use super::{caught, check, outcome};

unsafe extern "C" {
    fn cctop_use_recording_stream(recording: bool) -> *mut c_char;
    fn cctop_graph_begin(sibling: *mut c_void, out: *mut *mut c_void) -> *mut c_char;
    fn cctop_graph_end(graph: *mut c_void) -> *mut c_char;
    fn cctop_graph_replay(graph: *mut c_void) -> *mut c_char;
    fn cctop_graph_free(graph: *mut c_void);
}

/// Kernels with the addresses that they were recorded with.
pub struct Graph(*mut c_void);

// SAFETY: a graph belongs to its device, and to no thread.
unsafe impl Send for Graph {}

/// Runs `work` on the stream where graphs can be recorded.
pub fn on_recording_stream<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    // SAFETY: these calls take no pointers.
    let done = unsafe { outcome(cctop_use_recording_stream(true)) }.and_then(|()| caught(work)?);
    unsafe { outcome(cctop_use_recording_stream(false)) }.and(done)
}

impl Graph {
    /// Records the kernels of `work` without running them. Siblings share the memory that they allocate.
    pub fn record<T>(
        sibling: Option<&Self>,
        work: impl FnOnce() -> T,
    ) -> Result<(Self, T), String> {
        let (sibling, mut new) = (sibling.map_or(null_mut(), |graph| graph.0), null_mut());
        // SAFETY: the sibling is borrowed, and on success `new` is a graph that we own.
        unsafe { outcome(cctop_graph_begin(sibling, &mut new)) }?;
        let (graph, made) = (Self(new), caught(work));
        // The recording must end even if the work failed.
        let ended = unsafe { outcome(cctop_graph_end(graph.0)) };
        made.and_then(|made| ended.map(|()| (graph, made)))
    }

    pub fn replay(&self) {
        // SAFETY: the graph is ours.
        unsafe { check(cctop_graph_replay(self.0)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours, and is not used again.
        unsafe { cctop_graph_free(self.0) }
    }
}
