from alembic import context
from sqlalchemy import create_engine

with create_engine("postgresql://app@localhost/shop").connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
