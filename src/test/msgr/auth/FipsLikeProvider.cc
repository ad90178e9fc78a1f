// An OpenSSL provider that stands in for a FIPS module, which Debian 12 lacks. It offers the
// default provider's algorithms with the property fips=yes, less those in kWithheld. It has none of
// a real module's self-tests or checks of key sizes.

#include <openssl/core_dispatch.h>
#include <openssl/crypto.h>
#include <openssl/provider.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace {

/// A real module has ECB. Without it, GCM that msgr would build outside the provider fails.
constexpr std::array<std::string_view, 5> kWithheld = {"X25519", "X448", "ChaCha", "MD5", "-ECB"};
constexpr size_t kMostAlgorithms = 256;

// Made once and kept for good. The module is never unloaded.
OSSL_LIB_CTX* inner_library = nullptr;
OSSL_PROVIDER* inner = nullptr;
std::array<std::array<OSSL_ALGORITHM, kMostAlgorithms + 1>, OSSL_OP_ASYM_CIPHER + 1> offered{};

void copy_algorithms(int operation) {
  int no_cache = 0;
  size_t count = 0;
  for (const OSSL_ALGORITHM* next = OSSL_PROVIDER_query_operation(inner, operation, &no_cache);
       next != nullptr && next->algorithm_names != nullptr && count < kMostAlgorithms; ++next) {
    const std::string_view names = next->algorithm_names;
    if (std::ranges::none_of(kWithheld,
                             [&](auto part) { return names.find(part) != names.npos; })) {
      offered[static_cast<size_t>(operation)][count++] = {next->algorithm_names, "fips=yes",
                                                          next->implementation, nullptr};
    }
  }
}

const OSSL_ALGORITHM* query_operation(void* /*context*/, int operation, int* no_cache) {
  *no_cache = 0;
  return operation <= OSSL_OP_ASYM_CIPHER ? offered[static_cast<size_t>(operation)].data()
                                          : nullptr;
}

int get_capabilities(void* /*context*/, const char* name, OSSL_CALLBACK* callback, void* argument) {
  return OSSL_PROVIDER_get_capabilities(inner, name, callback, argument);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int OSSL_provider_init(const OSSL_CORE_HANDLE* /*handle*/,
                                                                 const OSSL_DISPATCH* /*in*/,
                                                                 const OSSL_DISPATCH** out,
                                                                 void** provctx) {
  static const std::array<OSSL_DISPATCH, 3> functions = {
      {{OSSL_FUNC_PROVIDER_QUERY_OPERATION, reinterpret_cast<void (*)()>(query_operation)},
       {OSSL_FUNC_PROVIDER_GET_CAPABILITIES, reinterpret_cast<void (*)()>(get_capabilities)},
       {0, nullptr}}};
  if (inner == nullptr) {
    inner_library = OSSL_LIB_CTX_new();
    inner = OSSL_PROVIDER_load(inner_library, "default");
    if (inner == nullptr) {
      return 0;
    }
    for (int operation = 1; operation <= OSSL_OP_ASYM_CIPHER; ++operation) {
      copy_algorithms(operation);
    }
  }
  *out = functions.data();
  *provctx = OSSL_PROVIDER_get0_provider_ctx(inner);  // What its algorithms expect.
  return 1;
}
