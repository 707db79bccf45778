#include "interop/program/format.h"

#include <limpid/dispatch/ops/literals.h>
#include "dispatch/handlers.h"
#include "interop/io/file_errors.h"
#include "interop/program/hooks.h"
#include "interop/program/record.h"
#include "interop/safetensors/format.h"

#include <zlib.h>

#include <charconv>
#include <set>

namespace limpid::detail {
namespace {

constexpr const char* kVersionKey = "limpid.program";
constexpr const char* kDescription = "program.json";

std::string storage_name(std::size_t number) { return text("storage.{}", number); }

std::uint64_t version_of(const Safetensors& contents) {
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
  return version;
}

// The description, and then each storage.
std::vector<Tensor> in_order(const NamedTensors& entries) {
  std::vector<Tensor> lists;
  std::set<const Storage*> seen;
  do {
    const std::string name = lists.empty() ? kDescription : storage_name(lists.size() - 1);
    const auto entry = entries.find(name);
    require(entry != entries.end() && entry->second.dtype() == kUInt8 && entry->second.dim() == 1,
            "expected a list of bytes named \"{}\"", name);
    // A record of ties could make it a view, and its storage is about to be used whole.
    require(entry->second.is_contiguous() && entry->second.storage_offset() == 0 &&
                seen.insert(&entry->second.impl()->storage()).second,
            "expected \"{}\" to have bytes of its own", name);
    lists.push_back(entry->second);
  } while (lists.size() < entries.size());
  return lists;
}

void require_intact(const Safetensors& contents, std::uint64_t version) {
  const auto stated = contents.metadata.find(kChecksumKey);
  if (stated == contents.metadata.end()) {
    require(version == 1, "the file is damaged: it has no checksum");
    return;
  }
  const std::string found = program_checksum(contents.tensors);
  require(found == stated->second, "the file is damaged: expected the checksum {}, got {}",
          excerpt(stated->second), found);
}

}  // namespace

std::string program_checksum(const NamedTensors& entries) {
  uLong crc = 0;
  for (const Tensor& list : in_order(entries)) {
    if (list.numel() > 0) crc = crc32_z(crc, data<Bytef>(readable(list)), list.numel());
  }
  return text("{:08x}", crc);
}

Program read_program(const Safetensors& contents) {
  const NoFunctionalizeGuard plain_tensors;
  const BackendGuard backend;
  require_intact(contents, version_of(contents));
  const std::vector<Tensor> lists = in_order(contents.tensors);
  const Tensor& json = lists.front();
  const record::Storages storages({lists.begin() + 1, lists.end()});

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
  require_no_lost_hooks(program);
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
  write_safetensors(path, {.tensors = entries,
                           .metadata = {{kVersionKey, std::to_string(kProgramFormatVersion)},
                                        {kChecksumKey, program_checksum(entries)}}});
}

}  // namespace limpid::detail
