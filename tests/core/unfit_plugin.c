/* A plugin from another Rankwise; or, with LACKS_LIBRARY, one whose own library is gone. */
#include "rankwise/plugin.h"

#ifdef LACKS_LIBRARY
extern const rw_plugin* vendor_library_function(void);

const rw_plugin* rw_plugin_entry(void) { return vendor_library_function(); }
#else
const rw_plugin* rw_plugin_entry(void) {
  static const rw_plugin table = {.struct_size = sizeof table, .abi = RW_PLUGIN_ABI + 1};
  return &table;
}
#endif
