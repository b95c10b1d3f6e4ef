// A contrastive loss over the batches of all ranks. The data does not divide evenly, so the last
// rank's batch is short.
//
// With --bug it all_reduces the loss of each sample, in a buffer as long as the local batch. That
// works until the short batch comes, and then hangs on NCCL. The fix is to sum locally first, so
// that the buffer has one length on every rank.
//
//     rankwise sim -n 4 global_loss --bug
//     rankwise run -n 4 --backend gloo global_loss

#include <array>
#include <numeric>
#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

using rankwise::Array;
using rankwise::Communicator;

constexpr int full_batch = 8;
constexpr int width = 16;

std::vector<float> queries_of(int first, int samples) {
  return example::data(1, first * width, samples * width);
}

std::vector<float> keys_of(int first, int samples) {
  return example::data(2, first * width, samples * width);
}

float sum(const std::vector<float>& values) { return std::reduce(values.begin(), values.end()); }

// For each sample, how poorly its query picks its own key out of `keys` (the InfoNCE loss).
std::vector<float> losses_of(int first, int samples, const std::vector<float>& keys) {
  std::vector<float> losses;
  std::vector<float> scores(keys.size() / width);
  for (int sample = first; sample < first + samples; ++sample) {
    const std::vector<float> query = queries_of(sample, 1);
    for (std::size_t key = 0; key < scores.size(); ++key) {
      scores[key] =
          std::exp(std::inner_product(query.begin(), query.end(), &keys[key * width], 0.F));
    }
    losses.push_back(-std::log(scores[sample] / sum(scores)));
  }
  return losses;
}

float reduce_then_sum(Communicator& comm, const std::vector<float>& losses) {
  Array per_sample = comm.copy_of(losses);
  comm.all_reduce(per_sample).wait();  // bug
  return sum(per_sample.to_vector<float>());
}

float sum_then_reduce(Communicator& comm, const std::vector<float>& losses) {
  Array total = comm.copy_of(std::array{sum(losses)});
  comm.all_reduce(total).wait();
  return total.to_vector<float>().front();
}

void program(bool bug) {
  Communicator comm = rankwise::open();
  const int samples = comm.size() * full_batch - 3;
  const int first = comm.rank() * full_batch;
  const int batch = std::min(full_batch, samples - first);

  // Every other sample's key is a negative, so each rank needs them all, from uneven batches.
  const Array keys = comm.copy_of(keys_of(first, batch));
  const Array all_keys = comm.all_gather_v(keys).get();

  const std::vector<float> losses = losses_of(first, batch, all_keys.to_vector<float>());
  const float total = bug ? reduce_then_sum(comm, losses) : sum_then_reduce(comm, losses);

  const float expected = sum(losses_of(0, samples, keys_of(0, samples)));
  example::expect(example::near(total, expected), "the total loss");
  std::printf("ok on %d ranks: mean loss %.4f over %d samples, %d of them here\n", comm.size(),
              total / static_cast<float>(samples), samples, batch);
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }
