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

record::Family record_of(const SizeFamily& family) {
  record::Family record{family.sizes, family.dimensions, family.integers, family.point};
  for (const auto& [expression, positions] : family.formulas) {
    record.formulas.push_back({.positions = positions});
    for (const auto& [op, number] : expression.terms())
      record.formulas.back().terms.push_back({op, {number}});
  }
  return record;
}

std::shared_ptr<const SizeFamily> build_family(const record::Family& record) {
  SizeFamily family{record.sizes, record.dimensions, record.integers, record.point};
  for (const record::Formula& formula : record.formulas) {
    std::vector<sizes::Expression::Term> terms;
    terms.reserve(formula.terms.size());
    for (const auto& [op, number] : formula.terms) terms.push_back({op, number.value.to<Scalar>()});
    family.formulas.push_back(
        {sizes::Expression::from_terms(std::move(terms), family.sizes.size()), formula.positions});
  }
  return std::make_shared<const SizeFamily>(std::move(family));
}

Program build_program(record::Program record, Operands tensors, const record::Storages& storages) {
  Program program{.signature = std::move(record.signature),
                  .backward_signature = std::move(record.backward_signature),
                  .plan = std::move(record.plan)};
  for (const auto& [kind, name, tensor] : record.held) {
    require(tensor >= 0 && tensor < std::ssize(tensors), "there is no tensor {}", tensor);
    program.held.push_back({kind, name, tensors[tensor]});
  }
  if (record.family) program.family = build_family(*record.family);
  record::build_graphs(record, storages, program);
  verify(program);
  return program;
}

}  // namespace

std::string program_checksum(const NamedTensors& entries) {
  uLong crc = 0;
  for (const Tensor& list : in_order(entries)) {
    if (list.numel() > 0) crc = crc32_z(crc, data<Bytef>(readable(list)), list.numel());
  }
  return text("{:08x}", crc);
}

NamedPrograms read_programs(const Safetensors& contents) {
  const NoFunctionalizeGuard plain_tensors;
  const BackendGuard backend;
  require_intact(contents, version_of(contents));
  const std::vector<Tensor> lists = in_order(contents.tensors);
  const Tensor& json = lists.front();
  const record::Storages storages({lists.begin() + 1, lists.end()});

  try {
    std::vector<record::Program> records;
    record::Program first =
        record::from_json({data<char>(json), static_cast<std::size_t>(json.numel())});
    records.swap(first.others);
    records.push_back(std::move(first));
    storages.settle_bools(records);
    const std::vector<Tensor> tensors = record::build_tensors(records.back().tensors, storages);
    NamedPrograms programs;
    for (record::Program& record : records) {
      const std::string name = record.name;
      require(programs.emplace(name, build_program(std::move(record), tensors, storages)).second,
              "two programs are named \"{}\"", excerpt(name));
    }
    return programs;
  } catch (const Error& error) {
    fail("the program is inconsistent: {}", error.what());
  }
}

ExportedProgram read_program(const Safetensors& contents) {
  const NamedPrograms programs = read_programs(contents);
  std::string names;
  for (const auto& [name, program] : programs) names += (names.empty() ? "" : ", ") + name;
  require(programs.size() == 1, "expected one program, got {}; use load_programs", excerpt(names));
  return programs.begin()->second;
}

void write_programs(const std::filesystem::path& path, const NamedPrograms& programs) {
  const NoFunctionalizeGuard settled;
  const BackendGuard backend;
  require(!programs.empty(), "expected at least one program");
  std::vector<const Program*> sources;
  std::vector<record::Program> records;
  for (const auto& [name, exported] : programs) {
    const Program& program = *sources.emplace_back(&exported.program());
    verify(program);
    require_no_lost_hooks(program);
    records.push_back(
        {.signature = program.signature,
         .backward_signature = program.backward_signature,
         .plan = program.plan,
         .family = program.family ? std::optional(record_of(*program.family)) : std::nullopt,
         .name = name});
  }
  record::Storages storages;
  std::vector<record::HeldTensor> tensors = record::add_held(sources, records, storages);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i].forward = record::add_graph(sources[i]->graph, records[i].graphs, storages);
    records[i].backward = record::add_graph(sources[i]->backward, records[i].graphs, storages);
  }
  record::Program first = std::move(records[0]);
  first.tensors = std::move(tensors);
  first.others.assign(std::make_move_iterator(records.begin() + 1),
                      std::make_move_iterator(records.end()));

  std::string json = record::to_json(first);
  NamedTensors entries{{kDescription, from_blob(json.data(), {std::ssize(json)}, kUInt8)}};
  for (std::size_t i = 0; i < storages.bytes().size(); ++i) {
    entries[storage_name(i)] = storages.bytes()[i];
  }
  write_safetensors(path, {.tensors = entries,
                           .metadata = {{kVersionKey, std::to_string(kProgramFormatVersion)},
                                        {kChecksumKey, program_checksum(entries)}}});
}

}  // namespace limpid::detail
