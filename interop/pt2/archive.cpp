#include "interop/pt2/archive.h"

#include "interop/io/file_errors.h"
#include "interop/io/tensor_bytes.h"
#include "interop/pt2/read_graph.h"

#include <algorithm>
#include <deque>

namespace limpid::pt2 {
namespace {

using detail::excerpt;
using Input = Model::Input;

constexpr int64_t kSchemaMajor = 8;
constexpr const char* kHowToExport =
    "in Python, call torch.export.save(torch.export.export(model, examples), path)";

std::optional<Json> read_json(OpenEntry open, const std::string& name) {
  const auto entry = open(name);
  return entry ? std::optional(Json::read(*entry)) : std::nullopt;
}

void require_entry(OpenEntry open, const std::string& name, std::string_view wanted) {
  const auto entry = open(name);
  if (!entry) return;
  const std::string got = entry->read_text(std::min<std::size_t>(entry->left(), 32), "entry");
  require(got == wanted,
          "expected {} to be \"{}\", got \"{}\"; export on a little-endian machine, with a PyTorch "
          "that limpid knows",
          name, wanted, got);
}

/// The tensors of the archive. Those on one payload share a storage, and equal ones are one tensor.
class Weights {
 public:
  Weights(OpenEntry open, const std::string& model) : open_(open) {
    for (const char* folder : {"weights", "constants"}) {
      require(!open(text("data/{}/{}.pt", folder, model)),
              "the {} are pickled, as before PyTorch 2.9, and limpid unpickles nothing; export "
              "again with a newer PyTorch",
              folder);
      auto config = read_json(open, text("data/{0}/{1}_{0}_config.json", folder, model));
      if (!config) continue;
      for (const auto& [name, entry] :
           configs_.emplace_back(std::move(*config)).index_of("config")) {
        entries_.emplace(name, Entry{folder, entry});
      }
    }
  }

  Tensor operator[](const std::string& name) {
    const auto found = entries_.find(name);
    if (found == entries_.end())
      fail("the file is damaged: it has no tensor named `{}`", excerpt(name));
    Entry& entry = found->second;
    try {
      if (!entry.tensor.defined()) entry.tensor = read(entry);
    } catch (const Error& error) {
      fail("`{}`: {}", excerpt(name), error.what());
    }
    return entry.tensor;
  }

 private:
  struct Entry {
    const char* folder;
    const Json* config;
    Tensor tensor;
  };

  static Dims read_dims(const Json& list) {
    require(std::ssize(list.items()) <= kMaxRank, "expected at most {} dimensions", kMaxRank);
    Dims dims;
    for (const Json& item : list.items()) dims.push_back(item.only().integer());
    return dims;
  }

  static Spec read_spec(const Json& meta) {
    require_strided(meta["layout"]);
    Spec spec(read_dims(meta["sizes"]), read_dtype(meta["dtype"]));
    spec.strides = read_dims(meta["strides"]);
    spec.offset = meta["storage_offset"].only().integer();
    require(spec.strides.size() == spec.sizes.size() && spec.offset >= 0 &&
                std::ranges::none_of(spec.strides, [](int64_t stride) { return stride < 0; }),
            "the file is damaged: sizes {} cannot have strides {} and offset {}", spec.sizes,
            spec.strides, spec.offset);
    return spec;
  }

  Tensor read(const Entry& entry) {
    const Json& config = *entry.config;
    require(!config["use_pickle"].boolean(),
            "it is pickled, as a tensor subclass or a custom object is, and limpid unpickles "
            "nothing; export the model with plain tensors");
    const Spec spec = read_spec(config["tensor_meta"]);
    const bool requires_grad = config["tensor_meta"]["requires_grad"].boolean();
    const std::string path = text("data/{}/{}", entry.folder, config["path_name"].string());
    Tensor& payload = payloads_[path];
    if (!payload.defined()) {
      const auto bytes = open_(path);
      if (!bytes) fail("the file is damaged: it has no entry \"{}\"", excerpt(path));
      const DType dtype = spec.dtype == kBool ? kBool : kUInt8;
      payload = detail::read_elements(*bytes, {static_cast<int64_t>(bytes->left())},
                                      detail::stored_type_of(dtype));
    }
    require((payload.dtype() == kBool) == (spec.dtype == kBool),
            "bools cannot share memory with another dtype; clone them before the export");
    if (spec.numel() == 0)
      return detail::allocate({spec.sizes, spec.dtype}).requires_grad_(requires_grad);
    require(
        payload.numel() > 0,
        "the file has no values for it; export a model with real weights, not meta or fake ones");
    require(spec.storage_bytes() <= payload.numel(),
            "the file is damaged: a {} with strides {} and offset {} does not fit in {} bytes",
            spec, spec.strides, spec.offset, payload.numel());
    Tensor& tied =
        tied_[text("{} {} {} {} {}", path, spec, spec.strides, spec.offset, requires_grad)];
    if (!tied.defined()) tied = detail::restride(payload, spec).requires_grad_(requires_grad);
    return tied;
  }

  OpenEntry open_;
  std::deque<Json> configs_;
  std::map<std::string_view, Entry> entries_;
  std::map<std::string, Tensor> payloads_, tied_;
};

void read_inputs(const Json& graph, const Json& specs, Weights weights, Model& model) {
  auto tensors = graph.index_of("tensor_values"), integers = graph.index_of("sym_int_values");
  const auto take = [](auto& index, const std::string& name) -> const Json* {
    const auto found = index.extract(name);
    return found ? found.mapped() : nullptr;
  };
  for (const Json& item : specs.items()) {
    const Json& spec = item.only();
    const std::string& kind = spec.key();
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      const std::string& name = spec[kind + "_name"].string();
      model.inputs.push_back({kind == "parameter" ? Input::Parameter
                              : kind == "buffer"  ? Input::Buffer
                                                  : Input::Constant,
                              name, weights[name]});
    } else if (kind == "token") {
      model.inputs.push_back({Input::Token});
    } else if (kind == "constant_input") {
      model.inputs.push_back({Input::User, spec["name"].string()});
      model.user_inputs.add_fixed(spec["name"].string(), read_constant(spec["value"]));
    } else {
      const Json& argument = spec["arg"].only();
      const bool is_tensor = argument.key() == "as_tensor",
                 is_number = argument.key().starts_with("as_sym_");
      const std::string name =
          is_tensor || is_number ? argument.only().string() : text("input{}", model.inputs.size());
      model.inputs.push_back({Input::User, name});
      if (is_tensor) {
        const Json* meta = take(tensors, name);
        if (meta == nullptr) fail("the file is damaged: it has no sizes for `{}`", excerpt(name));
        model.user_inputs.add_tensor(name, *meta);
      } else if (is_number) {
        model.user_inputs.add_number(name, take(integers, name));
      } else {
        model.user_inputs.add_fixed(name, read_constant(spec["arg"]));
      }
    }
  }
}

void read_outputs(const Json& specs, Model& model) {
  std::map<std::pair<bool, std::string_view>, std::size_t> inputs;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    inputs[{model.inputs[i].kind == Input::User, model.inputs[i].name}] = i;
  }
  for (std::size_t i = 0; i < specs.items().size(); ++i) {
    const Json& spec = specs.items()[i].only();
    constexpr std::string_view kMutation = "mutation";
    if (spec.key().ends_with(kMutation)) {
      const std::string& name =
          spec[spec.key().substr(0, spec.key().size() - kMutation.size()) + "name"].string();
      const auto target = inputs.find({spec.key().starts_with("user"), name});
      if (target == inputs.end())
        fail("the file is damaged: it writes an unknown `{}`", excerpt(name));
      model.mutations.emplace_back(i, target->second);
    } else if (spec.key() != "token") {
      model.results.push_back(i);
    }
  }
}

}  // namespace

Model read_model(OpenEntry open, const std::string& name) {
  require_entry(open, "archive_version", "0");
  require_entry(open, "byteorder", "little");
  const std::optional<Json> program = read_json(open, text("models/{}.json", name));
  require(program.has_value(), "the archive has no program; {}", kHowToExport);
  const int64_t major = (*program)["schema_version"]["major"].integer();
  require(major == kSchemaMajor, "expected schema version {}, got {}; {}", kSchemaMajor, major,
          major > kSchemaMajor ? "upgrade limpid, or export with an older PyTorch"
                               : "export again with a newer PyTorch");
  const Json &graph = (*program)["graph_module"]["graph"],
             &signature = (*program)["graph_module"]["signature"];
  for (const Json& spec : signature["input_specs"].items()) {
    require(spec.only().key() != "custom_obj",
            "the program holds a pickled custom object, and limpid unpickles nothing; export the "
            "model with plain tensors");
  }
  // The graph comes first, so that a missing operator is reported before any weight is read.
  Model model{read_graph(graph)};
  require(signature["input_specs"].items().size() == model.body.inputs.size() &&
              signature["output_specs"].items().size() == model.body.outputs.size(),
          "the file is damaged: its signature does not fit its graph");
  read_inputs(graph, signature["input_specs"], Weights(open, name), model);
  model.user_inputs.constrain(*program);
  read_outputs(signature["output_specs"], model);
  return model;
}

Model read_model(const detail::ZipArchive& archive, std::size_t file_size) {
  const std::vector<std::string> names = archive.names();
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return name.find(part) != std::string::npos; });
  };
  const std::string root = names.empty() ? "" : names[0].substr(0, names[0].find('/') + 1),
                    folder = root + "models/";
  std::vector<std::string> models;
  for (const std::string& name : names) {
    if (name.starts_with(folder) && name.ends_with(".json"))
      models.push_back(name.substr(folder.size(), name.size() - folder.size() - 5));
  }
  if (models.empty()) {
    const char* what =
        has("data/aotinductor/") ? "an AOTInductor package, which holds compiled code"
        : has("/constants.pkl")  ? "a TorchScript file"
        : has("/data.pkl")       ? "a pickled checkpoint from torch.save"
        : has("serialized_exported_program.json") ? "the pickled format of PyTorch 2.7 and earlier"
                                                  : "another zip archive";
    fail("expected an exported program, got {}; {}", what, kHowToExport);
  }
  require(models.size() == 1 || std::ranges::count(models, "model") > 0,
          "expected one program in the archive, got {}; save each with torch.export.save",
          models.size());
  // PyTorch compresses nothing, so this only stops a small file from taking much memory.
  constexpr std::size_t kMaxInflation = 64, kAllowance = 1 << 20;
  std::size_t left = kMaxInflation * file_size + kAllowance;
  const auto open = [&](const std::string& name) -> std::unique_ptr<detail::ByteReader> {
    if (!archive.contains(root + name)) return nullptr;
    auto entry = archive.open(root + name);
    require(entry->left() <= left,
            "expected the archive to unpack to at most {} times its size; store its entries "
            "without compression, as PyTorch does",
            kMaxInflation);
    left -= entry->left();
    return entry;
  };
  return read_model(open, models.size() == 1 ? models[0] : "model");
}

}  // namespace limpid::pt2
