// Holding our declarations, in the namespace that `ours` names, against a vendor's header.
#pragma once

#include <cstddef>
#include <type_traits>

// One of our types, with each of its parts replaced by the vendor's name for it.
template <typename Type>
struct Translate : std::type_identity<Type> {};
template <typename Type>
using Theirs = typename Translate<Type>::type;
template <typename Type>
struct Translate<Type *> : std::type_identity<Theirs<Type> *> {};
template <typename Type>
struct Translate<const Type> : std::type_identity<const Theirs<Type>> {};
template <typename Returned, typename... Parameters>
struct Translate<Returned(Parameters...)>
    : std::type_identity<Theirs<Returned>(Theirs<Parameters>...)> {};

#define SAME_TYPE(our, their)                                   \
    template <>                                                 \
    struct Translate<ours::our> : std::type_identity<their> {}; \
    static_assert(sizeof(ours::our) == sizeof(their) && alignof(ours::our) == alignof(their))

#define SAME_FIELD(type, our, their)                                                  \
    static_assert(offsetof(ours::type, our) == offsetof(Theirs<ours::type>, their) && \
                  sizeof(ours::type{}.our) == sizeof(Theirs<ours::type>{}.their))

#define SAME_VALUE(our, their) \
    static_assert(static_cast<unsigned>(ours::our) == static_cast<unsigned>(their))
