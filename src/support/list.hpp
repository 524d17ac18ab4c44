#pragma once

#include "src/support/assert.hpp"

namespace cistern::support {

// A doubly linked list of nodes that have the members `previous` and `next`.
template <typename Node>
class List {
public:
    [[nodiscard]] Node *first() const { return first_; }
    [[nodiscard]] bool empty() const { return first_ == nullptr; }

    void push(Node *node) {
        node->previous = nullptr;
        node->next = first_;
        if (first_ != nullptr) first_->previous = node;
        first_ = node;
    }

    void remove(Node *node) {
        Node *&link = node->previous == nullptr ? first_ : node->previous->next;
        CISTERN_ASSERT(link == node);
        link = node->next;
        if (node->next != nullptr) node->next->previous = node->previous;
    }

    // Null if the list is empty.
    Node *pop() {
        Node *node = first_;
        if (node != nullptr) remove(node);
        return node;
    }

    // The body of a loop may remove the node that it was given, and no other.
    class Iterator {
    public:
        explicit Iterator(Node *node)
            : node_{node}, next_{node == nullptr ? nullptr : node->next} {}
        Node *operator*() const { return node_; }
        void operator++() { *this = Iterator{next_}; }
        bool operator!=(const Iterator &other) const { return node_ != other.node_; }

    private:
        Node *node_;
        Node *next_;
    };

    [[nodiscard]] Iterator begin() const { return Iterator{first_}; }
    [[nodiscard]] Iterator end() const { return Iterator{nullptr}; }

private:
    Node *first_ = nullptr;
};

}  // namespace cistern::support
