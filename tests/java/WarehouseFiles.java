import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.file.*;
import org.apache.avro.generic.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.ql.exec.vector.*;
import org.apache.orc.*;
import org.apache.spark.sql.*;

/** Writes tests/data/warehouse/ with Spark's, ORC's and Avro's own writers. tests/data/README.md has the command. */
public class WarehouseFiles {
  public static void main(String[] arguments) throws Exception {
    TimeZone.setDefault(TimeZone.getTimeZone("Asia/Shanghai"));
    Path folder = Files.createDirectories(Path.of(arguments[0]));
    hive(folder);
    avro(folder);
    spark(folder);
  }

  static void spark(Path folder) throws Exception {
    SparkSession spark = SparkSession.builder().master("local[1]").config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1").getOrCreate();
    Dataset<Row> rows = spark.range(0, 30, 1, 1).selectExpr(
        "concat('名', id) AS name",
        "if(id = 0, NULL, cast(1000 + id AS decimal(38, 10))) AS user",
        "named_struct('size', id, 'path', concat('/名', id)) AS file",
        "if(id = 0, NULL, map('os', 'tv', 'file.name', concat('名', id))) AS props",
        "to_json(named_struct('name', concat('名', id))) AS message",
        "array(id) AS list",
        "timestamp'2026-10-01 08:05:00' AS at",
        "date'2026-10-01' AS day",
        "timestamp_ntz'2026-10-01 08:05:00' AS local",
        "timestamp'9999-12-30 08:00:00' AS never");
    for (String codec : List.of("none", "zlib", "snappy", "lz4", "zstd", "lzo")) save(rows, folder, codec, "orc");
    for (String codec : List.of("uncompressed", "deflate", "snappy", "bzip2", "xz", "zstandard"))
      save(rows, folder, codec, "avro");
    save(rows, folder, "snappy", "parquet");
    spark.stop();
  }

  static void save(Dataset<Row> rows, Path folder, String codec, String format) throws Exception {
    Path scratch = Files.createTempDirectory("spark");
    rows.write().mode("overwrite").format(format).option("compression", codec).save(scratch.toString());
    try (DirectoryStream<Path> parts = Files.newDirectoryStream(scratch, "part-*")) {
      Files.move(parts.iterator().next(), folder.resolve("spark-" + codec + "." + format));
    }
  }

  /** These have the schemas that Hive gives the writer: columns without names, and a transactional table's. */
  static void hive(Path folder) throws Exception {
    try (Writer writer = orc(folder, "000000_0", "struct<_col0:bigint,_col1:varchar(9),_col2:timestamp with local time zone>")) {
      VectorizedRowBatch batch = writer.getSchema().createRowBatch();
      for (int n = 0; n < 30; n++) {
        int row = batch.size++;
        ((LongColumnVector) batch.cols[0]).vector[row] = 1000 + n;
        ((BytesColumnVector) batch.cols[1]).setVal(row, ("名" + n).getBytes("UTF-8"));
        ((TimestampColumnVector) batch.cols[2]).set(row, java.sql.Timestamp.valueOf("2026-10-01 08:05:00"));
        if (batch.size == 6) {
          writer.addRowBatch(batch);
          writer.writeIntermediateFooter(); // This ends the stripe.
          batch.reset();
        }
      }
    }
    orc(folder, "empty.orc", "struct<name:string>").close();
    orc(folder, "bucket_00000", "struct<operation:int,originalTransaction:bigint,bucket:int,rowId:bigint,"
        + "currentTransaction:bigint,row:struct<name:string>>").close();
  }

  static Writer orc(Path folder, String name, String schema) throws Exception {
    Configuration settings = new Configuration();
    return OrcFile.createWriter(new org.apache.hadoop.fs.Path(folder.resolve(name).toString()),
        OrcFile.writerOptions(settings).setSchema(TypeDescription.fromString(schema))
            .fileSystem(org.apache.hadoop.fs.FileSystem.getLocal(settings).getRaw()));
  }

  static void avro(Path folder) throws Exception {
    Schema schema = new Schema.Parser().parse("""
        {"type": "record", "name": "Event", "namespace": "logs", "fields": [
          {"name": "name", "type": {"type": "string", "avro.java.string": "String"}},
          {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["PLAY", "STOP"]}},
          {"name": "user", "type": ["null", "long", "string"]},
          {"name": "session", "type": {"type": "string", "logicalType": "uuid"}},
          {"name": "device", "type": {"type": "fixed", "name": "Device", "size": 16, "logicalType": "uuid"}},
          {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
          {"name": "instant", "type": {"type": "long", "logicalType": "timestamp-millis"}},
          {"name": "local", "type": {"type": "long", "logicalType": "local-timestamp-micros"}},
          {"name": "before", "type": ["null", "Event"]}]}""");
    try (DataFileWriter<GenericRecord> writer = new DataFileWriter<>(new GenericDatumWriter<GenericRecord>(schema))) {
      writer.setCodec(CodecFactory.snappyCodec()).create(schema, new File(folder.toFile(), "events.avro"));
      for (int n = 0; n < 30; n++) {
        GenericRecord event = event(schema, n);
        if (n > 0) event.put("before", event(schema, n - 1));
        writer.append(event);
        if (n % 4 == 3) writer.sync(); // This ends the block.
      }
    }
  }

  static GenericRecord event(Schema schema, int n) {
    return new GenericRecordBuilder(schema)
        .set("name", "名" + n)
        .set("kind", new GenericData.EnumSymbol(schema.getField("kind").schema(), n % 2 == 0 ? "PLAY" : "STOP"))
        .set("user", n == 0 ? null : n % 2 == 0 ? (Object) (1000L + n) : "" + (1000 + n))
        .set("session", new UUID(0, n).toString())
        .set("device", new GenericData.Fixed(schema.getField("device").schema(), ByteBuffer.allocate(16).putLong(8, n).array()))
        .set("price", ByteBuffer.wrap(java.math.BigInteger.valueOf(-150).toByteArray()))
        .set("instant", java.time.Instant.parse("2026-10-01T00:05:00Z").toEpochMilli())
        .set("local", java.time.Instant.parse("2026-10-01T08:05:00Z").toEpochMilli() * 1000)
        .set("before", null)
        .build();
  }
}
