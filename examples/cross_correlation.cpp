// Each sample needs the (patches, dim) block of the sample least correlated with it, which usually
// lives on another rank.
//
// The features are small, so all_gather gives every rank all of them in one buffer. The blocks are
// large, so fetch_rows moves only those asked for, by their index in the whole batch.
//
//     rankwise run -n 4 --backend gloo cross_correlation

#include <numeric>
#include <rankwise/rankwise.hpp>

#include "example.hpp"

namespace {

using rankwise::Array;

constexpr std::int64_t batch = 8;  // samples a rank
constexpr std::int64_t width = 16;
constexpr std::int64_t patches = 49;
constexpr std::int64_t dim = 32;

std::vector<float> features_of(std::int64_t first, std::int64_t samples) {
  return example::data(1, first * width, samples * width);
}

std::vector<float> blocks_of(std::int64_t first, std::int64_t samples) {
  return example::data(2, first * patches * dim, samples * patches * dim);
}

// For each sample of the batch that starts at `first`, the row of `features` least like its own.
std::vector<std::int64_t> least_correlated(const std::vector<float>& features, std::int64_t first) {
  std::vector<std::int64_t> partners;
  std::vector<float> correlations(features.size() / width);
  for (std::int64_t sample = first; sample < first + batch; ++sample) {
    const float* own = &features[sample * width];
    for (std::size_t other = 0; other < correlations.size(); ++other) {
      correlations[other] = std::inner_product(own, own + width, &features[other * width], 0.0F);
    }
    partners.push_back(std::ranges::min_element(correlations) - correlations.begin());
  }
  return partners;
}

void program() {
  rankwise::Communicator comm = rankwise::open();
  const std::int64_t first = comm.rank() * batch;
  const std::int64_t samples = comm.size() * batch;
  const Array features = comm.copy_of(features_of(first, batch), {batch, width});
  const Array blocks = comm.copy_of(blocks_of(first, batch), {batch, patches, dim});

  Array all_features = comm.empty<float>({samples, width});
  comm.all_gather(features, all_features).wait();
  const auto partners = least_correlated(all_features.to_vector<float>(), first);
  const Array partner_blocks = comm.fetch_rows(blocks, partners).get();

  std::vector<float> expected;
  for (const std::int64_t partner : least_correlated(features_of(0, samples), first)) {
    const std::vector<float> block = blocks_of(partner, 1);
    expected.insert(expected.end(), block.begin(), block.end());
  }
  example::expect(partner_blocks.to_vector<float>() == expected, "the partners' blocks");
  std::printf("ok on %d ranks: fetched %zu blocks, of %d in the job\n", comm.size(),
              partners.size(), static_cast<int>(samples));
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, program); }
