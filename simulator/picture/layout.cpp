// Fills the columns from the left, with every lane's next cell that has nothing left to wait for.
#include <algorithm>
#include <numeric>

#include "picture/picture.hpp"

namespace rw::picture {
namespace {

class Layout {
 public:
  explicit Layout(Picture& picture) : picture_(picture), heads_(picture.lanes.size()) {
    std::size_t cells = 0;
    for (std::size_t lane = 0; lane < picture.lanes.size(); ++lane) {
      first_cells_.push_back(cells);
      cells += picture.lanes[lane].columns.size();
      if (!picture.lanes[lane].columns.empty()) unfinished_.push_back(lane);
    }
    leaders_.resize(cells);
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const std::vector<Spot>& join : picture.joins) {
      for (const Spot spot : join) leaders_[cluster_of(spot)] = cluster_of(join.front());
    }
    to_come_.resize(cells);
    for (std::size_t cell = 0; cell < cells; ++cell) ++to_come_[leader_of(cell)];
    for (const std::size_t lane : unfinished_) --to_come_[cluster_of(head(lane))];
    senders_.resize(cells);
    for (const Arrow& transfer : picture.transfers) {
      if (transfer.from.lane != transfer.to.lane) {
        senders_[index_of(transfer.to)].push_back(transfer.from);
      }
    }
  }

  void run() {
    for (; !unfinished_.empty(); ++picture_.columns) {
      std::vector<std::size_t> ready;
      std::ranges::copy_if(unfinished_, std::back_inserter(ready),
                           [&](std::size_t lane) { return is_ready(head(lane)); });
      if (ready.empty()) ready = earliest_heads();
      for (const std::size_t lane : ready) place_head(lane);
      std::erase_if(unfinished_, [&](std::size_t lane) { return is_finished(lane); });
    }
  }

 private:
  [[nodiscard]] Spot head(std::size_t lane) const { return {lane, heads_[lane]}; }
  [[nodiscard]] std::size_t index_of(Spot spot) const {
    return first_cells_[spot.lane] + spot.cell;
  }
  [[nodiscard]] bool is_finished(std::size_t lane) const {
    return heads_[lane] == picture_.lanes[lane].columns.size();
  }

  std::size_t leader_of(std::size_t cell) {
    while (leaders_[cell] != cell) cell = leaders_[cell] = leaders_[leaders_[cell]];
    return cell;
  }
  std::size_t cluster_of(Spot spot) { return leader_of(index_of(spot)); }

  bool is_ready(Spot spot) {
    return to_come_[cluster_of(spot)] == 0 &&
           std::ranges::all_of(senders_[index_of(spot)],
                               [&](Spot sender) { return sender.cell <= heads_[sender.lane]; });
  }

  // Lanes that issue in different orders cannot all line up, so the oldest calls go ahead.
  [[nodiscard]] std::vector<std::size_t> earliest_heads() const {
    const auto time = [&](std::size_t lane) {
      const Timeline::Step* step = picture_.at(head(lane)).step;
      return step != nullptr ? step->issued : 0;
    };
    const std::uint64_t earliest = time(*std::ranges::min_element(unfinished_, {}, time));
    std::vector<std::size_t> lanes;
    std::ranges::copy_if(unfinished_, std::back_inserter(lanes),
                         [&](std::size_t lane) { return time(lane) == earliest; });
    return lanes;
  }

  void place_head(std::size_t lane) {
    picture_.lanes[lane].columns[heads_[lane]++] = picture_.columns;
    if (!is_finished(lane)) --to_come_[cluster_of(head(lane))];
  }

  Picture& picture_;
  std::vector<std::size_t> heads_;  // each lane's first cell without a column
  std::vector<std::size_t> unfinished_;
  std::vector<std::size_t> first_cells_;
  std::vector<std::size_t> leaders_;  // a union-find of the cells that are joined
  std::vector<std::size_t> to_come_;  // of a cluster's cells, how many lie beyond the heads
  std::vector<std::vector<Spot>> senders_;
};

}  // namespace

void lay_out(Picture& picture) { Layout(picture).run(); }

}  // namespace rw::picture
