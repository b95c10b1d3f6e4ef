#pragma once

namespace rw {

/// All run in signal handlers, but for `exiting`.
struct LastWordsHooks {
  void (*exiting)(int status);
  void (*dying)(int signal);
  /// True if it has removed the cause of a bus error, so that the process can go on.
  bool (*repair)(const void* address);
};

/// Reports how the process ends, and changes nothing about that. It takes only the signals that
/// the program leaves at their default, and the program may take them back. Call it once.
void listen_for_last_words(const LastWordsHooks& hooks);

}  // namespace rw
