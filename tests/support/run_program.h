// Runs a built program as its user would.
#pragma once

#include <support/scratch_folder.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

namespace limpid::test {

struct Outcome {
  int status;  ///< -1 if the program did not exit by itself.
  std::string out, err;
};

inline Outcome run_program(std::string program, std::vector<std::string> arguments) {
  std::vector<char*> argv{program.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const ScratchFolder folder;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 1, (folder / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, 2, (folder / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = 0;
  const bool ran = posix_spawn(&child, argv[0], &files, nullptr, argv.data(), environ) == 0 &&
                   waitpid(child, &status, 0) == child;
  posix_spawn_file_actions_destroy(&files);
  return {ran && WIFEXITED(status) ? WEXITSTATUS(status) : -1, folder.read("out"),
          folder.read("err")};
}

/// What a run that fails in good order says.
inline std::string complaint(const Outcome& outcome) {
  return outcome.status > 0 ? outcome.err : "no complaint";
}

}  // namespace limpid::test
