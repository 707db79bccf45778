#include "interop/program/format.h"

#include <limpid/dispatch/ops/literals.h>
#include "dispatch/handlers.h"
#include "interop/io/file_errors.h"
#include "interop/program/record.h"
#include "interop/safetensors_format.h"

#include <charconv>

namespace limpid::detail {
namespace {

constexpr const char* kVersionKey = "limpid.program";
constexpr const char* kDescription = "program.json";

std::string storage_name(std::size_t number) { return text("storage.{}", number); }

void require_known_version(const Safetensors& contents) {
  const auto found = contents.metadata.find(kVersionKey);
  require(found != contents.metadata.end(),
          "expected a saved program, got plain tensors; read those with load_safetensors");
  const std::string& written = found->second;
  std::uint64_t version = 0;
  const char* end = written.data() + written.size();
  require(std::from_chars(written.data(), end, version).ptr == end && version > 0,
          "expected a number as the format version, got \"{}\"", excerpt(written));
  require(version <= kProgramFormatVersion,
          "the file has format version {}, and this limpid reads up to {}; use a newer limpid",
          version, kProgramFormatVersion);
}

Tensor take_bytes(Safetensors& contents, const std::string& name) {
  const auto entry = contents.tensors.extract(name);
  require(entry && entry.mapped().dtype() == kUInt8 && entry.mapped().dim() == 1,
          "expected a list of bytes named \"{}\"", name);
  return entry.mapped();
}

}  // namespace

Program read_program(const FileBytes& file) {
  const NoFunctionalizeGuard plain_tensors;
  const BackendGuard backend;
  // Without a keeper the bytes are copied, so each storage is aligned for any dtype and can grow.
  Safetensors contents = read_safetensors({file.bytes});
  require_known_version(contents);
  const Tensor json = take_bytes(contents, kDescription);
  std::vector<Tensor> bytes;
  while (!contents.tensors.empty())
    bytes.push_back(take_bytes(contents, storage_name(bytes.size())));
  const record::Storages storages(std::move(bytes));

  try {
    record::Program record =
        record::from_json({data<char>(json), static_cast<std::size_t>(json.numel())});
    storages.settle_bools(record);
    Program program{.signature = std::move(record.signature),
                    .backward_signature = std::move(record.backward_signature),
                    .plan = std::move(record.plan),
                    .held = record::build_held(record, storages)};
    record::build_graphs(record, storages, program);
    verify(program);
    return program;
  } catch (const Error& error) {
    fail("the program is inconsistent: {}", error.what());
  }
}

void write_program(const std::filesystem::path& path, const Program& program) {
  const NoFunctionalizeGuard settled;
  const BackendGuard backend;
  verify(program);
  record::Storages storages;
  record::Program record{.signature = program.signature,
                         .backward_signature = program.backward_signature,
                         .plan = program.plan};
  record::add_held(program.held, record, storages);
  record.forward = record::add_graph(program.graph, record.graphs, storages);
  record.backward = record::add_graph(program.backward, record.graphs, storages);

  std::string json = record::to_json(record);
  NamedTensors entries{{kDescription, from_blob(json.data(), {std::ssize(json)}, kUInt8)}};
  for (std::size_t i = 0; i < storages.bytes().size(); ++i) {
    entries[storage_name(i)] = storages.bytes()[i];
  }
  write_safetensors(path, entries, {{kVersionKey, std::to_string(kProgramFormatVersion)}});
}

}  // namespace limpid::detail
