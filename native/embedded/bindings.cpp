// The `embedded` engine's extension. ireeharness/engines/embedded/_embedded.pyi describes it, and
// the logic lives in native/session.
//
// Threading: whatever may wait for IREE runs without the GIL, and takes turns on a session's lock.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <mutex>

#include "session/configure.h"
#include "session/session.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ireeharness::session {
namespace {

using Pattern = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>>;

struct Shared {
  explicit Shared(const std::string& device) : session(device) {}

  Session session;
  std::mutex turn;
};

// Python may drop its objects in any order, so each keeps the session, and so the device, alive.
struct Handle {
  std::shared_ptr<Shared> owner;
  Value value;
};

struct View {
  explicit View(const Handle& handle)
      : owner(handle.owner),
        host(owner->session.device(), handle.value, HostBytes::Access::kRead) {}

  std::shared_ptr<Shared> owner;
  HostBytes host;
};

struct PySession {
  std::shared_ptr<Shared> shared;

  Handle Filled(Value value, const Pattern& pattern) const {
    const nb::gil_scoped_release released;
    shared->session.device().Fill(value, {pattern.data(), pattern.size()});
    return {shared, std::move(value)};
  }

  auto InTurn(auto work) const {
    const nb::gil_scoped_release released;
    const std::scoped_lock turn(shared->turn);
    return work(shared->session);
  }
};

std::vector<Handle> Call(const PySession& self, std::string_view name,
                         const std::vector<Handle>& handles) {
  std::vector<Value> arguments;
  arguments.reserve(handles.size());
  for (const Handle& handle : handles) {
    if (handle.owner && handle.owner != self.shared) {
      throw nb::value_error("an argument belongs to another session");
    }
    arguments.push_back(handle.value);
  }
  std::vector<Handle> results;
  for (Value& result :
       self.InTurn([&](Session& session) { return session.Call(name, arguments); })) {
    results.push_back({self.shared, std::move(result)});
  }
  return results;
}

Bytes BytesOf(const Handle& handle) {
  if (handle.value.buffer() == nullptr) throw nb::type_error("only a tensor or storage has bytes");
  std::unique_ptr<View> view;
  {
    const nb::gil_scoped_release released;
    view = std::make_unique<View>(handle);
  }
  const std::span<uint8_t> bytes = view->host.bytes();
  const nb::capsule keeper(view.release(), [](void* p) noexcept { delete static_cast<View*>(p); });
  return {bytes.data(), {bytes.size()}, keeper};
}

const char* KindOf(const Handle& handle) {
  switch (handle.value.kind()) {
    case Value::Kind::kNumber:
      return "number";
    case Value::Kind::kTensor:
      return "tensor";
    case Value::Kind::kStorage:
      return "storage";
    case Value::Kind::kOther:
      break;
  }
  return "other";
}

void DefineHandle(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def_static("null", [] { return Handle(); })
      .def_static(
          "integer", [](int64_t n) { return Handle{nullptr, Value(iree_vm_value_make_i64(n))}; },
          "number"_a)
      .def_static(
          "real", [](double n) { return Handle{nullptr, Value(iree_vm_value_make_f64(n))}; },
          "number"_a)
      .def_prop_ro("kind", KindOf)
      .def_prop_ro("element_type", [](const Handle& self) { return self.value.element_type(); })
      .def_prop_ro("shape",
                   [](const Handle& self) {
                     const std::span<const iree_hal_dim_t> shape = self.value.shape();
                     return std::vector<iree_hal_dim_t>(shape.begin(), shape.end());
                   })
      .def("number", [](const Handle& self) { return self.value.number(); })
      .def("bytes", BytesOf);
}

void DefineSession(nb::module_& module) {
  nb::class_<PySession>(module, "Session")
      .def(
          "__init__",
          [](PySession* self, const std::string& device) {
            const nb::gil_scoped_release released;
            new (self) PySession{std::make_shared<Shared>(device)};
          },
          "device"_a)
      .def("open", [](const PySession& self) { self.InTurn([](Session& s) { s.Open(); }); })
      .def("close", [](const PySession& self) { self.InTurn([](Session& s) { s.Close(); }); })
      .def(
          "tensor",
          [](const PySession& self, const std::vector<iree_hal_dim_t>& shape,
             iree_hal_element_type_t type, const Pattern& pattern) {
            return self.Filled(self.shared->session.device().NewTensor(shape, type), pattern);
          },
          "shape"_a, "element_type"_a, "pattern"_a.noconvert())
      .def(
          "storage",
          [](const PySession& self, iree_device_size_t size, const Pattern& pattern) {
            return self.Filled(self.shared->session.device().NewStorage(size), pattern);
          },
          "size"_a, "pattern"_a.noconvert())
      .def("call", Call, "function"_a, "arguments"_a);
}

}  // namespace
}  // namespace ireeharness::session

NB_MODULE(_embedded, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's macro
  namespace session = ireeharness::session;
  const nb::exception<session::Error> error(module, "IreeError", PyExc_RuntimeError);
  module.def("configure", session::Configure, "flags"_a, "modules"_a);
  session::DefineHandle(module);
  session::DefineSession(module);
}
