// Random mixes of all that names, owns, shares or moves a block, against a model.
#include <cistern/cistern.hpp>
#include <list>

#include "test/migration/cargo.hpp"
#include "test/sharing/peer.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

class Ownership : public testing::TestWithParam<std::tuple<Backend, uint64_t>> {
protected:
    struct Place {
        Place(const std::string &spec, const std::string &importers_spec, bool has_pages)
            : pool{spec}, importer{importers_spec}, can_suspend{has_pages} {}

        const OpenPool pool;
        const OpenPool importer;
        const bool can_suspend;
        bool is_suspended = false;
    };

    struct Item {
        Place *place;
        char *ptr;
        size_t size;
        uint8_t value;
        uint64_t handle = 0;
        std::string label{};
        uint64_t handle_age = 0;  // the higher got it later
        uint64_t label_age = 0;
        bool is_registered = false;
        std::optional<cistern_ipc_handle> exported{};
        Array<uint8_t, 1> array{};
    };

    struct Saved {
        std::list<Item> items;
        uint64_t time;
    };

    static constexpr size_t page_bytes = 4 * kib;  // registered blocks must not share one
    static constexpr std::array labels{"state", "mesh", "halo"};

    void SetUp() override {
        if (gpu == nullptr) GTEST_SKIP() << "this machine has no such GPU";
        places.emplace_back("os,shareable", "os", true);
        places.emplace_back("os,shareable,pool=direct", "os", false);
        const bool has_pages = gpu->provider_name() == "cuda";
        places.emplace_back(gpu->spec("shareable"), gpu->spec(), has_pages);
        places.emplace_back(gpu->spec("shareable,backing=native"), gpu->spec(), false);
    }

    void TearDown() override {
        items.clear();
        places.clear();
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    size_t below(size_t bound) { return random() % bound; }
    size_t any_size() { return page_bytes * (below(4) == 0 ? 1 + below(300) : 1 + below(3)); }

    template <typename List>
    auto any_of(List &list) {
        return std::next(list.begin(), static_cast<ptrdiff_t>(below(list.size())));
    }

    template <typename Test>
    bool has_any(const Place &place, Test test) const {
        return std::ranges::any_of(
            items, [&](const Item &item) { return item.place == &place && test(item); });
    }

    [[nodiscard]] bool has_array(const Place &place) const {
        return has_any(place, [](const Item &item) { return item.array.handle() != nullptr; });
    }

    static bool is_host(const Place &place) {
        return place.pool.provider_info().kind == CISTERN_MEMORY_HOST;
    }

    // Whether the call was to succeed, which it then has. If not, it was refused as busy.
    static bool went(cistern_status status, bool is_busy) {
        EXPECT_EQ(status, is_busy ? CISTERN_BUSY : CISTERN_OK) << cistern_last_error();
        return status == CISTERN_OK;
    }

    void repaint(Item &item) {
        paint(item.ptr, item.size, item.value = static_cast<uint8_t>(random()));
    }

    void end_export(Item &item) {
        if (item.exported) stale.emplace_back(item.place, *item.exported);
        item.exported.reset();
    }

    void allocate(Place &place) {
        const size_t size = any_size();
        void *ptr = nullptr;
        if (went(cistern_alloc(place.pool.get(), size, page_bytes, &ptr), place.is_suspended))
            repaint(items.emplace_back(Item{&place, static_cast<char *>(ptr), size, 0}));
    }

    void make_array(Place &place) {
        if (place.is_suspended || below(3) != 0) return;
        Item &item = items.emplace_back(Item{&place, nullptr, any_size(), 0});
        item.array = {Pool{place.pool.get()}, item.size};
        item.ptr = reinterpret_cast<char *>(item.array.data());
        repaint(item);
    }

    void suspend_or_resume(Place &place) {
        if (!place.can_suspend) return;
        const bool is_held = has_any(place, std::mem_fn(&Item::is_registered));
        if (place.is_suspended) {
            place.is_suspended = !went(cistern_pool_resume(place.pool.get(), nullptr), false);
        } else if (below(4) == 0) {
            const std::string options = "contents=file,folder=" + folder / "absent";
            EXPECT_FAILS(cistern_pool_suspend(place.pool.get(), options.c_str()),
                         is_held ? CISTERN_BUSY : CISTERN_IO_ERROR);
        } else if (went(cistern_pool_suspend(place.pool.get(), nullptr), is_held)) {
            place.is_suspended = true;
            for (Item &item : items) {
                if (item.place == &place) end_export(item);
            }
        }
    }

    void migrate(Place &from) {
        Place &to = *any_of(places);
        if (&from == &to) return;
        cistern_relocation *made = nullptr;
        const bool is_busy = from.is_suspended || to.is_suspended || has_array(from) ||
                             has_any(from, std::mem_fn(&Item::is_registered));
        if (!went(cistern_pool_migrate(from.pool.get(), to.pool.get(), nullptr, &made), is_busy))
            return;
        const Relocation map{made, cistern_relocation_destroy};
        for (Item &item : items) {
            if (item.place != &from) continue;
            end_export(item);
            item.place = &to;
            item.ptr = relocated(map, item.ptr);
        }
    }

    void save(Place &place) {
        if (!went(cistern_pool_save(place.pool.get(), path.c_str(), nullptr), place.is_suspended))
            return;
        saved = {{}, clock};
        for (const Item &item : items) {
            if (item.place == &place)
                saved->items.push_back({nullptr, item.ptr, item.size, item.value, item.handle,
                                        item.label, item.handle_age, item.label_age});
        }
    }

    void load(Place &place) {
        cistern_relocation *made = nullptr;
        if (!saved || items.size() > 20 ||
            !went(cistern_pool_load(place.pool.get(), path.c_str(), nullptr, &made),
                  place.is_suspended))
            return;
        const Relocation map{made, cistern_relocation_destroy};
        for (Item item : saved->items) {
            item.place = &place;
            item.ptr = relocated(map, item.ptr);
            item.handle_age += clock;
            item.label_age += clock;
            items.push_back(item);
        }
        clock += saved->time;
    }

    void reset(Place &place) {
        if (below(4) != 0 || !went(cistern_pool_reset(place.pool.get()), has_array(place))) return;
        items.remove_if(
            [&](Item &item) { return item.place == &place && (end_export(item), true); });
    }

    void trim(Place &place) { require(cistern_pool_trim(place.pool.get(), 0)); }

    void free(Item &item) {
        went(cistern_free(item.ptr), item.array.handle() != nullptr);
        end_export(item);
        items.remove_if([&](const Item &other) { return &other == &item; });
    }

    void reallocate(Item &item) {
        Place &to = *any_of(places);
        if (item.place->is_suspended || to.is_suspended) return;
        const size_t size = any_size();
        void *ptr = item.ptr;
        const cistern_status status = cistern_realloc(to.pool.get(), size, page_bytes, &ptr);
        if (item.array && ptr == item.ptr && (status == CISTERN_BUSY || status == CISTERN_OK))
            return;
        if (!went(status, item.array.handle() != nullptr)) return;
        EXPECT_TRUE(holds(ptr, std::min(size, item.size), item.value));
        if (ptr != item.ptr) end_export(item);
        item.is_registered = item.is_registered && is_host(to);
        item.place = &to;
        item.ptr = static_cast<char *>(ptr);
        item.size = size;
        repaint(item);
    }

    void label(Item &item) {
        item.label = below(8) == 0 ? "" : labels[below(labels.size())];
        require(cistern_block_set_label(item.ptr, item.label.c_str()));
        if (std::exchange(item.handle, name_of(item.ptr)) == 0) item.handle_age = ++clock;
        item.label_age = ++clock;
    }

    void toggle_registration(Item &item) {
        if (!is_host(*item.place) || item.place->is_suspended || item.array) return;
        require(item.is_registered
                    ? cistern_host_unregister(item.ptr)
                    : cistern_host_register(places.back().pool.get(), item.ptr, item.size));
        item.is_registered = !item.is_registered;
    }

    void export_it(Item &item) {
        cistern_ipc_handle handle;
        if (went(cistern_ipc_export(item.ptr, &handle), item.place->is_suspended))
            item.exported = handle;
    }

    // Of the items in the place that match, the one whose age is the highest.
    template <typename Key>
    Item *newest(const Place &place, Key Item::*key, const Key &value, uint64_t Item::*age) {
        Item *best = nullptr;
        for (Item &item : items) {
            if (item.place == &place && item.*key == value &&
                (best == nullptr || item.*age > best->*age))
                best = &item;
        }
        return best;
    }

    void check(Place &place) {
        ASSERT_EQ(place.pool.stats().live_blocks,
                  static_cast<size_t>(std::ranges::count(items, &place, &Item::place)));
        for (const std::string label : labels) {
            uint64_t handle = 0;
            const cistern_status status =
                cistern_handle_find(place.pool.get(), label.c_str(), &handle);
            Item *meant = newest(place, &Item::label, label, &Item::label_age);
            ASSERT_EQ(status, meant == nullptr ? CISTERN_STALE : CISTERN_OK);
            // It has a new one, if it had to be told from a later copy.
            if (meant != nullptr) meant->handle = handle;
            ASSERT_TRUE(meant == nullptr || resolved(handle, 0, place.pool.get()) == meant->ptr);
        }
    }

    void check(const Item &item) {
        const cistern_block_info block = block_at(item.ptr + item.size - 1);
        ASSERT_TRUE(block.pool == item.place->pool.get() && block.base == item.ptr);
        char label[CISTERN_LABEL_BYTES];
        require(cistern_block_get_label(item.ptr, label));
        ASSERT_EQ(label, item.label);
        if (item.handle != 0) {
            ASSERT_EQ(name_of(item.ptr), item.handle);
            ASSERT_EQ(resolved(item.handle, 0, block.pool),
                      newest(*item.place, &Item::handle, item.handle, &Item::handle_age)->ptr);
        }
        auto info = sized<cistern_pointer_info>();
        require(cistern_classify(item.ptr, &info));
        ASSERT_EQ(info.kind == CISTERN_MEMORY_PINNED, item.is_registered);
        if (item.place->is_suspended) return;
        ASSERT_TRUE(holds(item.ptr, item.size, item.value));
        if (!item.exported) return;
        char *imported = opened(item.place->importer, *item.exported);
        EXPECT_TRUE(holds(imported + item.size - 8, 8, item.value));
        require(cistern_ipc_close(imported));
    }

    void check_all() {
        for (Place &place : places) check(place);
        for (const Item &item : items) check(item);
        for (const auto &[place, handle] : std::exchange(stale, {}))
            EXPECT_FAILS(try_import(place->importer, handle), CISTERN_STALE);
    }

    void step() {
        using Self = Ownership;
        constexpr std::array on_places{&Self::allocate,
                                       &Self::allocate,
                                       &Self::allocate,
                                       &Self::make_array,
                                       &Self::suspend_or_resume,
                                       &Self::suspend_or_resume,
                                       &Self::migrate,
                                       &Self::save,
                                       &Self::load,
                                       &Self::reset,
                                       &Self::trim};
        constexpr std::array on_items{&Self::free,     &Self::free,  &Self::reallocate,
                                      &Self::label,    &Self::label, &Self::toggle_registration,
                                      &Self::export_it};
        if (below(24) >= items.size() && below(4) != 0) {
            (this->*on_places[below(on_places.size())])(*any_of(places));
        } else if (!items.empty()) {
            (this->*on_items[below(on_items.size())])(*any_of(items));
        }
    }

    const std::unique_ptr<Gpu> gpu = open_gpu(std::get<0>(GetParam()));
    std::mt19937_64 random{std::get<1>(GetParam())};
    const Folder folder;
    const std::string path = folder / "checkpoint";
    std::list<Place> places;
    std::list<Item> items;
    std::optional<Saved> saved;
    std::vector<std::pair<Place *, cistern_ipc_handle>> stale;
    uint64_t clock = 0;
};

TEST_P(Ownership, HoldsAfterEveryStep) {
    for (int count = 0; count < 500 && !HasFailure(); ++count) {
        SCOPED_TRACE(count);
        step();
        check_all();
    }
}

INSTANTIATE_TEST_SUITE_P(
    , Ownership,
    testing::Combine(testing::Values(Backend::simulated_cuda, Backend::simulated_hip7,
                                     Backend::simulated_level_zero, Backend::real_cuda),
                     testing::Range<uint64_t>(0, 3)),
    [](const auto &each) {
        return info_of(std::get<0>(each.param)).name + std::to_string(std::get<1>(each.param));
    });

}  // namespace
}  // namespace cistern::test
