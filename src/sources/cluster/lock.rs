use std::sync::{Mutex, MutexGuard, PoisonError};

/// None of the live source's locks guards anything that a panic could leave half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
