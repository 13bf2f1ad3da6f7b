#pragma once

#include <c10/util/Exception.h>

#include <cstring>
#include <exception>

// No exception may cross into Rust. Returns null, or a message that the caller frees.
template <typename Body>
char* guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    return strdup(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return strdup(error.what());
  } catch (...) {
    return strdup("an unknown exception in libtorch");
  }
}
