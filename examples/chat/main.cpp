// Talks with a Llama-style model. Its replies go to standard output, and all else to standard
// error.
#include <chat/conversation.h>
#include <common/text_options.h>

#include <fmt/core.h>

#include <unistd.h>

#include <chrono>

namespace {

using limpid::Tensor;
using Clock = std::chrono::steady_clock;

struct Options : examples::TextOptions {
  std::optional<std::string> prompt, system_prompt;
  std::optional<int64_t> context;
};

constexpr int64_t kDefaultContext = 2048;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

void answer(chat::Conversation& conversation, const std::string& message, const Options& options) {
  std::vector<Tensor> all_logits;
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> first;
  const chat::Reply reply = conversation.reply(message, options.tokens, options.sampling,
                                               [&](const std::string& text, const Tensor& logits) {
                                                 if (!first) first = Clock::now();
                                                 if (!options.logits_file.empty())
                                                   all_logits.push_back(logits);
                                                 std::cout << text << std::flush;
                                               });
  std::cout << '\n' << std::flush;

  std::string notes = fmt::format("{} tokens read in {:.2f} s, {} written", reply.read,
                                  seconds(*first - start), reply.written);
  if (reply.written > 1)  // The first came with the message.
    notes +=
        fmt::format(" at {:.1f} a second", (reply.written - 1) / seconds(Clock::now() - *first));
  if (reply.dropped > 0) notes += fmt::format("; old exchanges forgotten: {}", reply.dropped);
  if (!reply.complete)
    notes += reply.written < options.tokens ? "; the context is full" : "; cut off by --tokens";
  fmt::print(stderr, "[{}]\n", notes);
  if (!options.logits_file.empty()) {
    limpid::save_safetensors(
        options.logits_file,
        {{"tokens", limpid::tensor(conversation.tokens())}, {"logits", limpid::stack(all_logits)}});
  }
}

// Each line is a message. At a terminal, one that is refused does not end the conversation.
void converse(chat::Conversation& conversation, const Options& options) {
  const bool at_terminal = isatty(STDIN_FILENO) != 0;
  if (at_terminal) std::cerr << "Type a message, or Ctrl-D to leave.\n";
  for (std::string line;;) {
    if (at_terminal) std::cerr << "\n> ";
    if (!std::getline(std::cin, line)) break;
    if (line.ends_with('\r')) line.pop_back();
    try {
      if (!line.empty()) answer(conversation, line, options);
    } catch (const std::runtime_error& error) {
      if (!at_terminal) throw;
      std::cerr << "error: " << error.what() << '\n';
    }
  }
  if (at_terminal) std::cerr << '\n';
}

void run(const Options& options, const examples::RunMode& mode) {
  const auto config = chat::Config::read(options.folder);
  const int64_t context = options.context.value_or(std::min(kDefaultContext, config.positions));
  if (context > config.positions) {
    throw std::runtime_error(fmt::format("expected a --context of at most this model's {}, got {}",
                                         config.positions, context));
  }
  const auto own_prompt = chat::read_chat_template(options.folder);
  const examples::Tokenizer tokenizer(options.folder);
  const chat::Model model(config, limpid::load_safetensors(options.folder), context, options.bits);
  chat::Conversation conversation(model, tokenizer, mode,
                                  options.system_prompt ? options.system_prompt : own_prompt,
                                  config.end_tokens);
  limpid::manual_seed(options.seed);
  options.prompt ? answer(conversation, *options.prompt, options) : converse(conversation, options);
}

}  // namespace

int main(int argc, char** argv) {
  Options options{{.tokens = 512}};
  examples::CommandLine line("Talks with a Llama-style model.");
  line.add_option_function<std::string>(
      "prompt", [&](const std::string& text) { options.prompt = text; },
      "One message; without it, each line of the input is one");
  line.add_option_function<std::string>(
      "--system", [&](const std::string& text) { options.system_prompt = text; },
      "The system prompt; default: the model's own");
  line.add_option("--context", options.context,
                  fmt::format("The most tokens to remember; default: {}", kDefaultContext))
      ->check(CLI::Range(1, 1000000));
  options.add_to(line);
  return line.run(argc, argv, [&](const examples::RunMode& mode) { run(options, mode); });
}
